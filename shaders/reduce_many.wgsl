// The first pass of one reduction over {{ slots }} float32 buffers. A team combines `formula` of up to
// `params.span` vectors of one of them. Terms are never negative, so 0 stands for those past its end.
{% import "entry.wgsl" as entry with context %}
{% import "team.wgsl" as team with context %}
{{ entry.quads() }}
var<private> supplied0: vec4<u32>;
{% for slot in range(slots) %}
var<storage, read> input{{ slot }}: array<Quad>;
{% endfor %}
var<storage, read_write> partials: array<f32>;
{{ accessors }}
{{ team.joining("across_team", "f32", combine + "_f32") }}

fn run(unit: u32, rank: u32, is_real: bool) {
    var slot = 0u;
    var first = unit * params.span;
    var size = params.size0;
{% for slot in range(1, slots) %}
    if unit >= params.end{{ slot - 1 }} { slot = {{ slot }}u; first = (unit - params.end{{ slot - 1 }}) * params.span; size = params.size{{ slot }}; }
{% endfor %}
    var total = 0.0;
    for (var at = first + rank; at < first + params.span && 4u * at < size; at += {{ team.size }}) {
{% for slot in range(slots) %}
        if slot == {{ slot }}u { supplied0 = unpack(input{{ slot }}[at]); }
{% endfor %}
        let words = formula(0u);
{% for lane in range(4) %}
        total = {{ combine }}_f32(total, bitcast<f32>(select(0u, words[{{ lane }}], 4u * at + {{ lane }}u < size)));
{% endfor %}
    }
    total = across_team(total);
    if is_real && rank == 0u {
        partials[params.start + unit] = total;
    }
}
{{ team.per_team() }}
