// One pass of a reduction. One invocation combines up to {{ chunk }} steps of `source(kept, reduced)`
// into its own element of `sink`, which is [kept, chunks] if the lanes run along the reduced axes
// and [chunks, kept] if not. Passes repeat until one chunk is left, so error grows with log n.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ entry.combining(lanes) }}
{{ accessors }}

{% macro lane(n) -%}
{{ "vec2(total[%d], total[%d])" % (2 * n, 2 * n + 1) if type == "i64" else "total[%d]" % n }}
{%- endmacro %}
{% macro paired(first, count) -%}
{{ lane(first) if count == 1 else "combine(%s, %s)" % (paired(first, count // 2), paired(first + count // 2, count // 2)) }}
{%- endmacro %}

fn run(thread: u32) {
{% if along_lanes %}
    let kept = thread / params.chunks;
    let chunk = thread - kept * params.chunks;
{% else %}
    let chunk = thread / params.columns;
    let kept = (thread - chunk * params.columns) * {{ lanes }}u;
{% endif %}
    var total = {{ entry.identities(lanes) }};
{% if interleave and along_lanes %}
    for (var step = chunk; step < params.steps; step += params.chunks) {
{% else %}
    let end = min(params.steps, (chunk + 1u) * {{ chunk }}u);
    for (var step = chunk * {{ chunk }}u; step < end; step++) {
{% endif %}
        total = combine_lanes(total, source(kept, step * {{ lanes if along_lanes else 1 }}u));
    }
{% if along_lanes %}
    let joined = {{ paired(0, lanes) }};
    sink(thread, array({{ "joined.x, joined.y" if type == "i64" else "joined" }}));
{% else %}
    sink(thread * {{ lanes }}u, total);
{% endif %}
}
{{ entry.per_thread() }}
