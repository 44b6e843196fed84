// A scatter without grouping. One invocation takes {{ lanes }} columns of a row of `source` to the row
// of `sink` that `keys` names; a key of -1 is dropped. The launcher uses it only where order does
// not matter: distinct keys, one constant, integer sums, or float sums that may vary.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
{% if atomic %}
var<storage, read_write> sink_buffer: array<atomic<{{ type }}>>;
{% elif combine %}
{{ entry.combining(lanes) }}
{% endif %}

fn run(thread: u32) {
    let position = thread / params.columns;
    let column = (thread - position * params.columns) * {{ lanes }}u;
    let row = keys(position)[0];
    if row != 0xFFFFFFFFu {
{% if atomic %}
        atomicAdd(&sink_buffer[sink(row, column)[0]], bitcast<{{ type }}>(source(position, column)[0]));
{% elif combine %}
        sink(row, column, combine_lanes(sink_current(row, column), source(position, column)));
{% else %}
        sink(row, column, source(position, column));
{% endif %}
    }
}
{{ entry.per_thread() }}
