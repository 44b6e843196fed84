// One digit of a stable radix sort of [rows, length]. One invocation owns a chunk of a row, and its
// own column of `counts`, which is [rows, radix, chunks]. It first counts its digits. Once `counts`
// is scanned, each entry is the end of a range that no other invocation writes, and it moves its
// keys there, last first.
{% import "entry.wgsl" as entry with context %}
var<storage, read> keys: array<u32>;
var<storage, read_write> counts: array<u32>;
{% if phase != "count" %}
var<storage, read_write> new_keys: array<u32>;
var<storage, read_write> new_order: array<u32>;
{% endif %}
{% if phase == "move" %}
var<storage, read> order: array<u32>;
{% endif %}

fn run(thread: u32) {
    let row = thread / params.chunks;
    let chunk = thread - row * params.chunks;
    let column = row * params.radix * params.chunks + chunk;
    let row_start = row * params.length;
    let first = row_start + chunk * params.chunk;
    let end = min(row_start + params.length, first + params.chunk);
{% if phase == "count" %}
    for (var digit = 0u; digit < params.radix; digit++) {
        counts[column + digit * params.chunks] = 0u;
    }
{% endif %}
    for (var after = end; after > first; after--) {
        let key = keys[after - 1u];
        let counter = column + ((key >> params.shift) & (params.radix - 1u)) * params.chunks;
{% if phase == "count" %}
        counts[counter] += 1u;
{% else %}
        let place = counts[counter] - 1u;
        counts[counter] = place;
        new_keys[place] = key;
        new_order[place] = {{ "order[after - 1u]" if phase == "move" else "after - 1u - row_start" }};
{% endif %}
    }
}
{{ entry.per_thread() }}
