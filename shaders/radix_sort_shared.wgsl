// The hardware variant of radix_sort.wgsl: one byte of a stable sort of [rows, length]. A workgroup owns
// a block of a row, and has an invocation for each digit. It first counts its digits into `counts`,
// which is [rows, 256, blocks]. Then it moves its keys, 256 at a time. In between, `counts` is scanned
// along its last axis, unless that is short enough for each workgroup to add up.
{% import "entry.wgsl" as entry with context %}
{% import "stable_places.wgsl" as stable with context %}
var<storage, read> keys: array<u32>;
{% if phase == "count" %}
var<storage, read_write> counts: array<u32>;
var<workgroup> histogram: array<atomic<u32>, 256>;
{% else %}
var<storage, read> counts: array<u32>;
var<storage, read_write> new_keys: array<u32>;
var<storage, read_write> new_order: array<u32>;
{{ stable.placing() }}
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
    var in_row = 0u;
    var in_earlier_blocks = 0u;
    if params.is_scanned != 0u {
        in_row = counts[counters + params.blocks - 1u];
        in_earlier_blocks = select(0u, counts[counters + max(block, 1u) - 1u], block > 0u);
    } else {
        for (var other = 0u; other < params.blocks; other++) {
            let count = counts[counters + other];
            in_row += count;
            in_earlier_blocks += select(0u, count, other < block);
        }
    }
    start_places(row_start + running_total(in_row, member) - in_row + in_earlier_blocks, member);
    for (var start = block * params.block; start < end; start += 256u) {
        let at = min(start + member, end - 1u);
        let is_real = start + member < end;
        let key = keys[row_start + at];
        let place = take_place((key >> params.shift) & 255u, is_real, member);
        if is_real {
            new_keys[place] = key;
            new_order[place] = {{ "order[row_start + at]" if phase == "move" else "at" }};
        }
    }
{% endif %}
}
{{ entry.per_group() }}
