// One invocation keeps a {{ height }} x {{ width }} tile of a product in registers, over one part of the
// depth. `a` is [batch, m, k] and `b` is [batch, k, n], both strided; `out` is [parts, batch, m, n].
// An axis may stand for several, as a convolution's depth does for taps and channels.
// At the edges, loads are clamped to the last row or column and stores are skipped.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
alias Vector = vec4<{{ type }}>;
{{ a.declaration() }}
{{ b.declaration() }}
{{ out.declaration() }}
{% set buffers = {"a": a, "b": b} %}
{% macro converted(name, bits) -%}
Vector(bitcast<vec4<{{ buffers[name].dtype.wgsl }}>>({{ bits }}))
{%- endmacro %}
{% set unroll = 4 if "depth" in (a_vectors, b_vectors) else 1 %}

{# How far an index moves along an axis. `merged` has those that stand for several, and how many. #}
{% macro reach(axis, index) -%}
{{ "%s_reach(%s)" % (axis, index) if axis in dict(merged) else "(%s) * params.%s" % (index, axis) }}
{%- endmacro %}
{% for axis, rank in merged %}
fn {{ axis }}_reach(index{{ rank - 1 }}: u32) -> u32 {
{% for n in range(rank - 1, 0, -1) %}
    let index{{ n - 1 }} = index{{ n }} / params.{{ axis }}_size{{ n }};
{% endfor %}
    return {% for n in range(rank) %}{{ " + " if n }}index{{ n }} * params.{{ axis }}_step{{ n }}{% endfor %};
}
{% endfor %}

{# Where each of the tile's rows of `a`, or columns of `b`, starts. #}
{% macro starts(name, vectors, count, first, size, axis) %}
{% set group = 4 if vectors == "outer" else 1 %}
{% for n in range(0, count, group) %}
    let {{ name }}_start{{ n }} = params.{{ name }}_offset + entry * params.{{ name }}_batch
        + {{ reach(axis, "min(%s + %du, %s - %du)" % (first, n, size, group)) }};
{% endfor %}
{% endmacro %}

{# Defines name_step_quad: four of those rows or columns, at each unrolled step of the depth. #}
{% macro loads(name, vectors, count, axis) %}
{% for step in range(1 if vectors == "depth" else unroll) %}
        let {{ name }}_at{{ step }} = {{ "at" if vectors == "depth" and axis not in dict(merged) else reach(axis, "at + %du" % step) }};
{% endfor %}
{% if vectors == "depth" %}
{% for n in range(count) %}
        let {{ name }}_run{{ n }} = {{ converted(name, buffers[name].load("(%s_start%d + %s_at0) / 4u" % (name, n, name))) }};
{% endfor %}
{% endif %}
{% for step in range(unroll) %}
{% for first in range(0, count, 4) %}
        let {{ name }}_{{ step }}_{{ first // 4 }} =
{% if vectors == "outer" %}
            {{ converted(name, buffers[name].load("(%s_start%d + %s_at%d) / 4u" % (name, first, name, step))) }};
{% elif vectors == "depth" %}
            Vector({% for n in range(first, first + 4) %}{{ name }}_run{{ n }}[{{ step }}], {% endfor %});
{% else %}
{% set words %}vec4({% for n in range(first, first + 4) %}{{ buffers[name].load("%s_start%d + %s_at%d" % (name, n, name, step)) }}, {% endfor %}){% endset %}
            {{ converted(name, words) }};
{% endif %}
{% endfor %}
{% endfor %}
{% endmacro %}

fn run(tile: u32{{ ", member: u32" if shared }}) {
    let band = tile / params.across;
    let matrix = band / params.down;
    let part = matrix / params.batch;
    let entry = matrix - part * params.batch;
    let down = band - matrix * params.down;
    let across = tile - band * params.across;
    let row = ({{ "down * %du + member" % workgroup if shared == "columns" else "down" }}) * {{ height }}u;
    let column = ({{ "across * %du + member" % workgroup if shared == "rows" else "across" }}) * {{ width }}u;
{{ starts("a", a_vectors, [height, 4]|max, "row", "params.m", "a_row") }}
{{ starts("b", b_vectors, width, "column", "params.n", "b_column") }}
{% for r in range(height) %}
    {% for q in range(width // 4) %}var sum_{{ r }}_{{ q }} = Vector(); {% endfor %}

{% endfor %}
    let end = min(params.k, (part + 1u) * params.depth);
    for (var at = part * params.depth; at < end; at += {{ unroll }}u) {
{{ loads("a", a_vectors, [height, 4]|max, "a_column") }}
{{ loads("b", b_vectors, width, "b_row") }}
{% for r in range(height) %}
{% for step in range(unroll) %}
        {% for q in range(width // 4) %}sum_{{ r }}_{{ q }} += a_{{ step }}_{{ r // 4 }}[{{ r % 4 }}] * b_{{ step }}_{{ q }}; {% endfor %}

{% endfor %}
{% endfor %}
    }
    let corner = (matrix * params.m + row) * params.n + column;
{% for r in range(height) %}
{% for q in range(width // 4) %}
{% if out.in_fours %}
    if row + {{ r }}u < params.m && column + {{ 4 * q }}u < params.n {
        {{ out.store("(corner + %du * params.n) / 4u + %du" % (r, q), "bitcast<vec4<u32>>(sum_%d_%d)" % (r, q)) }}
    }
{% else %}
    store_each(corner + {{ r }}u * params.n + {{ 4 * q }}u, row + {{ r }}u, column + {{ 4 * q }}u, sum_{{ r }}_{{ q }});
{% endif %}
{% endfor %}
{% endfor %}
}

{% if not out.in_fours %}
fn store_each(first: u32, row: u32, column: u32, sums: Vector) {
    var rest = sums;
    for (var n = 0u; row < params.m && n < 4u && column + n < params.n; n++) {
        {{ out.store("first + n", "bitcast<u32>(rest.x)") }}
        rest = rest.yzwx;
    }
}
{% endif %}
{{ entry.per_group() if shared else entry.per_thread() }}
