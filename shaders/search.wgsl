// One invocation bisects a sorted row of `haystack`, [rows, length], for one of `needles`,
// [rows, count], in at most 32 steps. Both give ordered integer keys.
{% import "entry.wgsl" as entry with context %}
{{ accessors }}
var<storage, read_write> out: array<u32>;

fn run(thread: u32) {
    let row = thread / params.count;
    let needle = bitcast<i32>(needles(row, thread - row * params.count)[0]);
    var low = 0u;
    var high = params.length;
    while low < high {
        let middle = (low + high) / 2u;
        let key = bitcast<i32>(haystack(row, middle)[0]);
        let before = key < needle || (key == needle && params.right != 0u);
        low = select(low, middle + 1u, before);
        high = select(middle, high, before);
    }
    out[thread] = low;
}
{{ entry.per_thread() }}
