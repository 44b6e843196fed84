// Sorts segments of `params.span` keys in workgroup memory, several to a workgroup, and stores the
// first `params.kept` of each. Every key goes with its position, which breaks ties, so the sort is
// stable. Sorted runs double in length, as in any bitonic sort, up to `params.run`. After that a merge
// keeps only the smaller half, so choosing a few keys costs far less than sorting them all.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
var<storage, read_write> new_keys: array<u32>;
var<storage, read_write> new_order: array<u32>;
var<workgroup> slots: array<vec2<u32>, {{ tile }}>;

fn put_in_order(low: u32, high: u32) {
    let a = slots[low];
    let b = slots[high];
    if b.x < a.x || (b.x == a.x && b.y < a.y) {
        slots[low] = b;
        slots[high] = a;
    }
}

fn run(group: u32, member: u32) {
    let first = group * (params.slots / params.span);
    for (var slot = member; slot < params.slots; slot += {{ workgroup }}u) {
        let segment = first + slot / params.span;
        let row = segment / params.segments;
        let column = (segment - row * params.segments) * params.span + slot % params.span;
        var pair = vec2(0xFFFFFFFFu);
        if row < params.rows && column < params.length {
            let words = source(row, column);
            pair = vec2(words[0], words[1]);
        }
        slots[slot] = pair;
    }
    for (var size = 2u; size <= params.span; size *= 2u) {
        // Each half of a block of `size` slots starts with a sorted run of this length.
        let sorted = min(size / 2u, params.run);
        let blocks = params.slots / size;
        workgroupBarrier();
        for (var pair = member; pair < blocks * sorted; pair += {{ workgroup }}u) {
            let start = (pair >> firstTrailingBit(sorted)) * size;
            let step = pair & (sorted - 1u);
            put_in_order(start + step, start + size / 2u + sorted - 1u - step);
        }
        let pairs = min(size, params.run) / 2u;
        for (var gap = sorted / 2u; gap > 0u; gap /= 2u) {
            workgroupBarrier();
            for (var pair = member; pair < blocks * pairs; pair += {{ workgroup }}u) {
                let step = pair & (pairs - 1u);
                let low = (pair >> firstTrailingBit(pairs)) * size + 2u * step - (step & (gap - 1u));
                put_in_order(low, low + gap);
            }
        }
    }
    workgroupBarrier();
    let segments = min(params.slots / params.span, params.rows * params.segments - first);
    for (var at = member; at < segments * params.kept; at += {{ workgroup }}u) {
        let pair = slots[at / params.kept * params.span + at % params.kept];
        new_keys[first * params.kept + at] = pair.x;
        new_order[first * params.kept + at] = pair.y;
    }
}
{{ entry.per_group() }}
