// A stable sort of short rows of [rows, length]. One invocation counts the keys that precede its
// own, and stores it there. Ties go by position, so no two invocations find the same place.
{% import "entry.wgsl" as entry with context %}
var<storage, read> keys: array<u32>;
var<storage, read_write> new_keys: array<u32>;
var<storage, read_write> new_order: array<u32>;

fn run(thread: u32) {
    let first = thread / params.length * params.length;
    let key = keys[thread];
    var place = first;
    for (var other = first; other < first + params.length; other++) {
        let rival = keys[other];
        place += u32(rival < key || (rival == key && other < thread));
    }
    new_keys[place] = key;
    new_order[place] = thread - first;
}
{{ entry.per_thread() }}
