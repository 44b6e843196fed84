{# What the hardware products share. `a_origin(entry, row)` and `a(depth, origin)` are generated, and
   the same for `b` and a column. So is `epilogue`, which turns the product in `supplied0` into what
   `sink` stores. #}
{% import "entry.wgsl" as entry with context %}
alias Vector = vec4<{{ type }}>;
{{ entry.quads() }}
var<private> supplied0: vec4<u32>;
{{ accessors }}

{# Four rows or columns at each of four steps of the depth, loaded as vectors along whichever axis
   allows it. Past the last row it is read again, and past `end` the values are 0. Integers
   become floats here if the product is of floats, but the bits of a "half" stay as they are. #}
{% for name, own, along, size, words in (("a", a_type, a_along, "params.m", a_words), ("b", b_type, b_along, "params.n", b_words)) %}
{% set four = "vec4<u32>" if own == "half" else "Vector" %}
{% set origins = "array<array<u32, %d>, %d>" % (words, 1 if along == "outer" else 4) %}
fn {{ name }}_origins(matrix: u32, first: u32) -> {{ origins }} {
{% if along == "outer" %}
    return {{ origins }}({{ name }}_origin(matrix, min(first, {{ size }} - 4u)));
{% else %}
    return {{ origins }}({% for r in range(4) %}{{ name }}_origin(matrix, min(first + {{ r }}u, {{ size }} - 1u)), {% endfor %});
{% endif %}
}

fn {{ name }}_block(origins: {{ origins }}, at: u32, end: u32) -> array<{{ four }}, 4> {
{% for n in range(4) %}
{% if along == "depth" %}
    let run{{ n }} = {{ name }}(min(at, end - 4u), origins[{{ n }}]);
{% elif along == "outer" %}
    let run{{ n }} = {{ name }}(min(at + {{ n }}u, end - 1u), origins[0]);
{% else %}
    let run{{ n }} = array({% for r in range(4) %}{{ name }}(min(at + {{ n }}u, end - 1u), origins[{{ r }}])[0], {% endfor %});
{% endif %}
{% endfor %}
    return array<{{ four }}, 4>(
{% for n in range(4) %}
        {{ four }}(bitcast<vec4<{{ "u32" if own == "half" else own }}>>(select(vec4(0u), vec4({% for r in range(4) %}{{ "run%d[%d]" % ((r, n) if along == "depth" else (n, r)) }}, {% endfor %}), at{{ "" if along == "depth" else " + %du" % n }} < end))),
{% endfor %}
    );
}
{% endfor %}

fn store(matrix: u32, row: u32, column: u32, sums: Vector) {
    let first = (matrix * params.m + row) * params.n + column;
    supplied0 = bitcast<vec4<u32>>(sums);
{% if lanes == 4 %}
    if row < params.m && column < params.n {
        sink(first, epilogue(first));
    }
{% else %}
    for (var n = 0u; row < params.m && n < 4u && column + n < params.n; n++) {
        sink(first + n, epilogue(first + n));
        supplied0 = supplied0.yzwx;
    }
{% endif %}
}
