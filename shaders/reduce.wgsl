// One pass of a reduction. A team combines up to `params.span` steps of `source(kept, reduced)` into
// its own element of `sink`, which is [kept, chunks] if the lanes run along the reduced axes and
// [chunks, kept] if not. Passes repeat until one chunk is left, so error grows with log n.
// A step is {{ lanes }} lanes, and one call of `source` gives {{ loaded }} of them.
{% if spreads %}
// Here a row is one chunk. Its team works out `of_row` from the total, and stores the row's `elements`.
{% endif %}
{% import "entry.wgsl" as entry with context %}
{% import "team.wgsl" as team with context %}
{{ entry.quads() }}
{{ entry.combining(lanes) }}
{% if spreads %}
var<private> supplied0: {{ entry.bits }};
var<private> supplied1: u32;
{% endif %}
{{ accessors }}
{% if along_lanes %}
{{ team.joining("across_team", entry.bits, "combine") }}
{% else %}
{{ team.joining("across_team", "array<u32, %d>" % (lanes * entry.width), "combine_lanes") }}
{% endif %}

{% macro paired(first, count) -%}
{{ entry.element("total", first) if count == 1 else "combine(%s, %s)" % (paired(first, count // 2), paired(first + count // 2, count // 2)) }}
{%- endmacro %}

fn run(unit: u32, rank: u32, is_real: bool) {
{% if along_lanes %}
    let kept = unit / params.chunks;
    let chunk = unit - kept * params.chunks;
{% else %}
    let chunk = unit / params.columns;
    let kept = (unit - chunk * params.columns) * {{ lanes }}u;
{% endif %}
    var total = {{ entry.identities(lanes) }};
    let end = min(params.steps, (chunk + 1u) * params.span);
    for (var step = chunk * params.span + rank; step < end; step += {{ team.size if loaded == 1 else "%du" % loaded }}) {
        let words = source(kept, step * {{ lanes if along_lanes else 1 }}u);
{% set width = lanes * entry.width %}
{% for first in range(0, loaded * width, width) %}
        total = combine_lanes(total, array({% for n in range(width) %}words[{{ first + n }}], {% endfor %}));
{% endfor %}
    }
    let joined = across_team({{ paired(0, lanes) if along_lanes else "total" }});
{% if spreads %}
    supplied0 = joined;
    supplied1 = of_row(kept, 0u)[0];
    for (var step = rank; is_real && step < end; step += {{ team.size }}) {
        sink(kept, step * {{ lanes }}u, elements(kept, step * {{ lanes }}u));
    }
{% else %}
    if is_real && rank == 0u {
{% if along_lanes %}
        sink(unit, array({{ entry.words_of("joined") }}));
{% else %}
        sink(unit * {{ lanes }}u, joined);
{% endif %}
    }
{% endif %}
}
{{ team.per_team() }}
