// One invocation keeps a {{ tile }} x {{ tile }} tile of a product of {{ type }} in registers, over one part of the depth.
// `a` is [batch, m, k] and `b` is [batch, k, n], both strided; `out` is [parts, batch, m, n].
// At the edges, loads are clamped to the last row or column and stores are skipped.
{% import "entry.wgsl" as entry with context %}
{% import "matrices.wgsl" as matrices %}
var<storage, read> a: array<{{ entry.bits }}>;
var<storage, read> b: array<{{ entry.bits }}>;
var<storage, read_write> out: array<{{ entry.bits }}>;
{{ matrices.addressing("a") }}
{{ matrices.addressing("b") }}

fn run(tile: u32) {
    let band = tile / params.across;
    let matrix = band / params.down;
    let part = matrix / params.batch;
    let entry = matrix - part * params.batch;
    let top = (band - matrix * params.down) * {{ tile }}u;
    let left = (tile - band * params.across) * {{ tile }}u;
{% for n in range(tile) %}
    let a_start{{ n }} = a_at(entry, min(top + {{ n }}u, params.m - 1u), 0u);
    let b_start{{ n }} = b_at(entry, 0u, min(left + {{ n }}u, params.n - 1u));
    {% for c in range(tile) %}var sum{{ n }}_{{ c }} = {{ entry.bits }}(); {% endfor %}

{% endfor %}
    let end = min(params.k, (part + 1u) * params.depth);
    for (var at = part * params.depth; at < end; at++) {
{% for n in range(tile) %}
        let a{{ n }} = a[a_start{{ n }} + at * params.a_column];
        let b{{ n }} = b[b_start{{ n }} + at * params.b_row];
{% endfor %}
{% for r in range(tile) %}
{% for c in range(tile) %}
        sum{{ r }}_{{ c }} = add_{{ type }}(sum{{ r }}_{{ c }}, mul_{{ type }}(a{{ r }}, b{{ c }}));
{% endfor %}
{% endfor %}
    }
    let corner = (matrix * params.m + top) * params.n + left;
{% for r in range(tile) %}
{% for c in range(tile) %}
    if top + {{ r }}u < params.m && left + {{ c }}u < params.n {
        out[corner + {{ r }}u * params.n + {{ c }}u] = sum{{ r }}_{{ c }};
    }
{% endfor %}
{% endfor %}
}
{{ entry.per_thread() }}
