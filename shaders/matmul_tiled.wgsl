{# A small tile stages twice the steps, so that loading takes the same share of its loop. #}
{% set steps = 1024 // tile %}
// A workgroup owns a {{ tile }} x {{ tile }} tile of a product, over one part of the depth. It stages {{ steps }} steps at
// a time in workgroup memory, for which 64 invocations each load a block of `a`, and the last 64 one of `b`.
// An invocation keeps {{ tile // 8 }} x 4 sums, and the steps are unrolled, so that little else runs between
// the multiply-adds. The result is [parts, batch, m, n].
// Vectors along: {{ a_along or "nothing" }}, {{ b_along or "nothing" }}.
{% import "entry.wgsl" as entry with context %}
{% include "matmul_blocks.wgsl" %}
{% set quads = tile // 4 %}
{% set bands = tile // 32 %}
// [depth, outer / 4], with a spare column so that stores along the depth spread over the banks. As two
// indices, of which one is constant, a read needs no check of its bounds within the loop.
var<workgroup> a_tile: array<array<Vector, {{ quads + 1 }}>, {{ steps }}>;
var<workgroup> b_tile: array<array<Vector, {{ quads + 1 }}>, {{ steps }}>;

{# Which four rows or columns of the tile an invocation loads, and at which four steps. #}
{% macro share(name, along, first) %}
    let {{ name }}_quad = {{ "slot / %du" % (steps // 4) if along == "depth" else "slot %% %du" % quads }};
    let {{ name }}_step = {{ "slot %% %du" % (steps // 4) if along == "depth" else "slot / %du" % quads }} * 4u;
    let {{ name }}_first = {{ name }}_origins(entry, {{ first }} + 4u * {{ name }}_quad);
{% endmacro %}

{% macro stage(name) %}
            let block = {{ name }}_block({{ name }}_first, at + {{ name }}_step, end);
{% for n in range(4) %}
            {{ name }}_tile[{{ name }}_step + {{ n }}u][{{ name }}_quad] = block[{{ n }}];
{% endfor %}
{% endmacro %}

fn run(tile: u32, member: u32) {
    let band = tile / params.across;
    let matrix = band / params.down;
    let part = matrix / params.batch;
    let entry = matrix - part * params.batch;
    let top = (band - matrix * params.down) * {{ tile }}u;
    let left = (tile - band * params.across) * {{ tile }}u;
    let y = member / {{ quads }}u;
    let x = member % {{ quads }}u;
    let slot = member % 64u;
{{ share("a", a_along, "top") }}
{{ share("b", b_along, "left") }}
{% for r in range(4 * bands) %}
    var sum{{ r }} = Vector();
{% endfor %}
    let end = min(params.k, (part + 1u) * params.depth);
    for (var at = part * params.depth; at < end; at += {{ steps }}u) {
        {{ "if member < 64u " if tile == 64 }}{
{{ stage("a") }}
        } {{ "else " if tile == 64 }}{
{{ stage("b") }}
        }
        workgroupBarrier();
{% for step in range(steps) %}
        let columns{{ step }} = b_tile[{{ step }}][x];
{% for band in range(bands) %}
        let rows{{ step }}_{{ band }} = a_tile[{{ step }}][y + {{ 8 * band }}u];
        {% for r in range(4) %}sum{{ 4 * band + r }} += rows{{ step }}_{{ band }}[{{ r }}] * columns{{ step }}; {% endfor %}

{% endfor %}
{% endfor %}
        workgroupBarrier();
    }
    // A loop, so that the epilogue is compiled only once.
    for (var r = 0u; r < {{ 4 * bands }}u; r++) {
        store(matrix, top + r / 4u * 32u + 4u * y + r % 4u, left + 4u * x, sum0);
        {% for r in range(4 * bands - 1) %}sum{{ r }} = sum{{ r + 1 }}; {% endfor %}

    }
}
{{ entry.per_group() }}
