// One level of the tree that keeps long segments from being one invocation's work. One invocation
// combines {{ fanout }} entries of the level below, for {{ lanes }} columns, if its block of sorted
// positions lies within one row. No other block is ever read. Levels occupy separate ranges.
{% import "entry.wgsl" as entry with context %}
{% import "segment_tree.wgsl" as segment_tree with context %}
{{ entry.quads() }}
{{ entry.combining(lanes) }}
{{ accessors }}
{{ segment_tree.access("read_write") }}
{{ segment_tree.leaves() if leaves }}
var<storage, read> keys: array<u32>;

fn run(thread: u32) {
    let block = thread / params.columns;
    let column = thread - block * params.columns;
    let row = keys[block * params.span];
    if row >= params.rows || row != keys[(block + 1u) * params.span - 1u] {
        return;
    }
{% if leaves %}
    let total = total_of_leaves(block * {{ fanout }}u, (block + 1u) * {{ fanout }}u, column);
{% else %}
    var total = {{ entry.identities(lanes) }};
    for (var place = block * {{ fanout }}u; place < (block + 1u) * {{ fanout }}u; place++) {
        total = combine_lanes(total, load_block((params.below + place) * params.columns + column));
    }
{% endif %}
    let at = params.start * params.columns + thread;
{% for n in range(words if lanes == 1 else 0) %}
    tree[at * {{ words }}u + {{ n }}u] = total[{{ n }}];
{% endfor %}
{% for quad in range(0 if lanes == 1 else words // 4) %}
    tree[at * {{ words // 4 }}u + {{ quad }}u] = pack(vec4({% for n in range(4) %}total[{{ 4 * quad + n }}], {% endfor %}));
{% endfor %}
}
{{ entry.per_thread_striped() }}
