// One invocation bisects a sorted row of `haystack`, [rows, length], for one of `needles`,
// [rows, count], in at most 32 steps. Both give ordered integer keys.
{% import "entry.wgsl" as entry with context %}
{{ accessors }}
var<storage, read_write> out: array<u32>;

{% if type == "i64" %}
fn key_of(words: array<u32, 2>) -> vec2<u32> { return vec2(words[0], words[1]); }
{% else %}
fn key_of(words: array<u32, 1>) -> i32 { return bitcast<i32>(words[0]); }
{% endif %}

fn run(thread: u32) {
    let row = thread / params.count;
    let needle = key_of(needles(row, thread - row * params.count));
    var low = 0u;
    var high = params.length;
    while low < high {
        let middle = (low + high) / 2u;
        let key = key_of(haystack(row, middle));
        let before = lt_{{ type }}(key, needle) || (eq_{{ type }}(key, needle) && params.right != 0u);
        low = select(low, middle + 1u, before);
        high = select(middle, high, before);
    }
    out[thread] = low;
}
{{ entry.per_thread() }}
