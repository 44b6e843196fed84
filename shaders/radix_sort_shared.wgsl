// The hardware variant of radix_sort.wgsl: one byte of a stable sort of [rows, length]. A workgroup owns
// a block of a row, and has an invocation for each digit. It first counts its digits into `counts`,
// which is [rows, 256, blocks]. Once that is scanned along its last axis, it moves its keys, 256 at a
// time. Each sets its own bit in its digit's mask, and the bits below it count the equal keys before it.
{% import "entry.wgsl" as entry with context %}
var<storage, read> keys: array<u32>;
{% if phase == "count" %}
var<storage, read_write> counts: array<u32>;
var<workgroup> histogram: array<atomic<u32>, 256>;
{% else %}
var<storage, read> counts: array<u32>;
var<storage, read_write> new_keys: array<u32>;
var<storage, read_write> new_order: array<u32>;
var<workgroup> masks: array<atomic<u32>, 2048>;
var<workgroup> next_places: array<u32, 256>;
{{ entry.counting() }}
{% endif %}
{% if phase == "move" %}
var<storage, read> order: array<u32>;
{% endif %}

fn run(group: u32, member: u32) {
    let row = group / params.blocks;
    let block = group - row * params.blocks;
    let row_start = row * params.length;
    let end = min(params.length, (block + 1u) * params.block);
    let counters = (row * 256u + member) * params.blocks;
{% if phase == "count" %}
    atomicStore(&histogram[member], 0u);
    workgroupBarrier();
    for (var at = block * params.block + member; at < end; at += 256u) {
        atomicAdd(&histogram[(keys[row_start + at] >> params.shift) & 255u], 1u);
    }
    workgroupBarrier();
    counts[counters + block] = atomicLoad(&histogram[member]);
{% else %}
    let in_row = counts[counters + params.blocks - 1u];
    let in_earlier_blocks = select(0u, counts[counters + max(block, 1u) - 1u], block > 0u);
    next_places[member] = row_start + running_total(in_row, member) - in_row + in_earlier_blocks;
    for (var word = member; word < 2048u; word += 256u) {
        atomicStore(&masks[word], 0u);
    }
    let own_word = member / 32u;
    let own_bit = 1u << (member % 32u);
    for (var start = block * params.block; start < end; start += 256u) {
        let at = min(start + member, end - 1u);
        let is_real = start + member < end;
        let key = keys[row_start + at];
        let digit = (key >> params.shift) & 255u;
        workgroupBarrier();
        if is_real {
            atomicOr(&masks[own_word * 256u + digit], own_bit);
        }
        workgroupBarrier();
        var earlier = 0u;
        var equal = 0u;
        for (var word = 0u; word < 8u; word++) {
            let mask = atomicLoad(&masks[word * 256u + digit]);
            equal += countOneBits(mask);
            earlier += countOneBits(select(select(0u, mask, word < own_word), mask & (own_bit - 1u), word == own_word));
        }
        let place = next_places[digit] + earlier;
        workgroupBarrier();
        if is_real {
            atomicStore(&masks[own_word * 256u + digit], 0u);
            if earlier + 1u == equal {
                next_places[digit] = place + 1u;
            }
            new_keys[place] = key;
            new_order[place] = {{ "order[row_start + at]" if phase == "move" else "at" }};
        }
    }
{% endif %}
}
{{ entry.per_group() }}
