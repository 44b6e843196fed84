// Finds one more byte of the key that has a given rank in its row, without moving any. The bytes of its
// position come after those of the key, which breaks ties as a stable sort would. A row's state is the
// key and the position as far as they are known, and the rank among the keys that still match.
// Phase "count" counts a block's matches by their next byte, and "pick" finds the byte that has the rank.
{% import "entry.wgsl" as entry with context %}
var<storage, read> states: array<vec4<u32>>;
{% if phase == "count" %}
{{ entry.quads() }}
{{ accessors }}
var<storage, read_write> counts: array<u32>;
var<workgroup> histogram: array<atomic<u32>, 256>;

fn run(group: u32, member: u32) {
    let row = group / params.blocks;
    let first = (group - row * params.blocks) * params.block;
    let state = states[row];
    atomicStore(&histogram[member], 0u);
    workgroupBarrier();
    for (var at = first + member; at < min(params.length, first + params.block); at += 256u) {
        if ((at ^ state.y) & params.position_mask) == 0u {
            let key = source(row, at)[0];
            if ((key ^ state.x) & params.key_mask) == 0u {
                atomicAdd(&histogram[(select(key, at, params.by_position != 0u) >> params.shift) & 255u], 1u);
            }
        }
    }
    workgroupBarrier();
    counts[group * 256u + member] = atomicLoad(&histogram[member]);
}
{% else %}
var<storage, read> counts: array<u32>;
var<storage, read_write> new_states: array<vec4<u32>>;
{{ entry.counting() }}

fn run(row: u32, digit: u32) {
    var count = 0u;
    for (var block = 0u; block < params.blocks; block++) {
        count += counts[(row * params.blocks + block) * 256u + digit];
    }
    let below = running_total(count, digit) - count;
    let state = states[row];
    if below <= state.z && state.z < below + count {
        let found = select(vec2(digit, 0u), vec2(0u, digit), params.by_position != 0u) << vec2(params.shift);
        new_states[row] = vec4((state.xy & vec2(params.key_mask, params.position_mask)) | found, state.z - below, 0u);
    }
}
{% endif %}
{{ entry.per_group() }}
