{# What the hardware products share. `a(entry, row, depth)` and `b(entry, column, depth)` are
   generated, as is `epilogue`, which turns the product in `supplied0` into what `sink` stores. #}
{% import "entry.wgsl" as entry with context %}
alias Vector = vec4<{{ type }}>;
{{ entry.quads() }}
var<private> supplied0: vec4<u32>;
{{ accessors }}

{# Four rows or columns at each of four steps of the depth, loaded as vectors along whichever axis
   allows it. Past the last row it is read again, and past `end` the values are 0. Integers
   become floats here if the product is of floats. #}
{% for name, own, along, size in (("a", a_type, a_along, "params.m"), ("b", b_type, b_along, "params.n")) %}
fn {{ name }}_block(matrix: u32, first: u32, at: u32, end: u32) -> array<Vector, 4> {
{% for n in range(4) %}
{% if along == "depth" %}
    let run{{ n }} = {{ name }}(matrix, min(first + {{ n }}u, {{ size }} - 1u), min(at, end - 4u));
{% elif along == "outer" %}
    let run{{ n }} = {{ name }}(matrix, min(first, {{ size }} - 4u), min(at + {{ n }}u, end - 1u));
{% else %}
    let run{{ n }} = array({% for r in range(4) %}{{ name }}(matrix, min(first + {{ r }}u, {{ size }} - 1u), min(at + {{ n }}u, end - 1u))[0], {% endfor %});
{% endif %}
{% endfor %}
    return array<Vector, 4>(
{% for n in range(4) %}
        Vector(bitcast<vec4<{{ own }}>>(select(vec4(0u), vec4({% for r in range(4) %}{{ "run%d[%d]" % ((r, n) if along == "depth" else (n, r)) }}, {% endfor %}), at{{ "" if along == "depth" else " + %du" % n }} < end))),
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
