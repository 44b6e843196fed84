// The hardware variant of matmul.wgsl, with the same buffers. A workgroup of 16 x 16 owns a 64 x 64
// tile, and stages 16 steps of the depth at a time in workgroup memory, with coalesced loads. One
// invocation keeps 4 x 4 sums. Every staged element is stored, as 0 beyond an edge, before a barrier.
{% import "entry.wgsl" as entry with context %}
alias Vector = vec4<{{ type }}>;
{{ a.declaration() }}
{{ b.declaration() }}
{{ out.declaration() }}
// [depth, outer], with one spare column so that stores along the depth spread over the banks.
var<workgroup> a_tile: array<{{ type }}, 1040>;
var<workgroup> b_tile: array<{{ type }}, 1040>;

{% macro stage(name, along_depth, first, size, outer_stride, depth_stride) %}
        for (var slot = member; slot < 1024u; slot += 256u) {
            let outer = {{ "slot / 16u" if along_depth else "slot % 64u" }};
            let step = {{ "slot % 16u" if along_depth else "slot / 64u" }};
            var value = {{ type }}();
            if {{ first }} + outer < {{ size }} && at + step < end {
                let place = params.{{ name }}_offset + entry * params.{{ name }}_batch
                    + ({{ first }} + outer) * {{ outer_stride }} + (at + step) * {{ depth_stride }};
                value = bitcast<{{ type }}>({{ (a if name == "a" else b).load("place") }});
            }
            {{ name }}_tile[step * 65u + outer] = value;
        }
{% endmacro %}

fn run(tile: u32, member: u32) {
    let band = tile / params.across;
    let matrix = band / params.down;
    let part = matrix / params.batch;
    let entry = matrix - part * params.batch;
    let top = (band - matrix * params.down) * 64u;
    let left = (tile - band * params.across) * 64u;
    let y = member / 16u;
    let x = member % 16u;
    var sums = array<Vector, 4>();
    let end = min(params.k, (part + 1u) * params.depth);
    for (var at = part * params.depth; at < end; at += 16u) {
{{ stage("a", a_along_depth, "top", "params.m", "params.a_row", "params.a_column") }}
{{ stage("b", b_along_depth, "left", "params.n", "params.b_column", "params.b_row") }}
        workgroupBarrier();
        for (var line = 0u; line < 1040u; line += 65u) {
            let columns = Vector({% for n in range(4) %}b_tile[line + x + {{ 16 * n }}u], {% endfor %});
{% for r in range(4) %}
            sums[{{ r }}] += a_tile[line + y + {{ 16 * r }}u] * columns;
{% endfor %}
        }
        workgroupBarrier();
    }
{% for r in range(4) %}
{% for c in range(4) %}
    if top + y + {{ 16 * r }}u < params.m && left + x + {{ 16 * c }}u < params.n {
        let place = (matrix * params.m + top + y + {{ 16 * r }}u) * params.n + left + x + {{ 16 * c }}u;
        {{ out.store("place", "bitcast<u32>(sums[%d][%d])" % (r, c)) }}
    }
{% endfor %}
{% endfor %}
}
{{ entry.per_group() }}
