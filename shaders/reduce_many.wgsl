// The first pass of one reduction over {{ slots }} float32 buffers. A team combines `formula` of up to
// `params.span` vectors of one of them. Zero bits change no total, so they stand for terms past its end.
{% import "entry.wgsl" as entry with context %}
{% import "team.wgsl" as team with context %}
{{ entry.quads() }}
var<private> supplied0: vec4<u32>;
{% for slot in range(slots) %}
var<storage, read> input{{ slot }}: array<Quad>;
{% endfor %}
{% set bits = entry.bits %}
var<storage, read_write> partials: array<{{ bits }}>;
{{ accessors }}
{{ entry.combining(1) }}
{{ team.joining("across_team", bits, "combine") }}

fn run(unit: u32, rank: u32, is_real: bool) {
    var slot = 0u;
    var first = unit * params.span;
    var size = params.size0;
{% for slot in range(1, slots) %}
    if unit >= params.end{{ slot - 1 }} { slot = {{ slot }}u; first = (unit - params.end{{ slot - 1 }}) * params.span; size = params.size{{ slot }}; }
{% endfor %}
    var total = {{ bits }}(0u);
    for (var at = first + rank; at < first + params.span && 4u * at < size; at += {{ team.size }}) {
{% for slot in range(slots) %}
        if slot == {{ slot }}u { supplied0 = unpack(input{{ slot }}[at]); }
{% endfor %}
        let words = formula(0u);
{% for lane in range(4) %}
        total = combine(total, select({{ bits }}(0u), {{ entry.element("words", lane) }}, 4u * at + {{ lane }}u < size));
{% endfor %}
    }
    total = across_team(total);
    if is_real && rank == 0u {
        partials[params.start + unit] = total;
    }
}
{{ team.per_team() }}
