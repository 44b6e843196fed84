// A product with few rows or few columns. A team owns a {{ height }} x 4 tile over one part of the depth, and its
// members take turns at four steps each, so that even a small result keeps a GPU busy.
{% import "team.wgsl" as team with context %}
{% include "matmul_blocks.wgsl" %}
fn added(a: Vector, b: Vector) -> Vector { return a + b; }
{{ team.joining("across_team", "Vector", "added") }}

fn run(tile: u32, rank: u32, is_real: bool) {
    let band = tile / params.across;
    let matrix = band / params.down;
    let part = matrix / params.batch;
    let entry = matrix - part * params.batch;
    let top = (band - matrix * params.down) * 4u;
    let left = (tile - band * params.across) * 4u;
    {% for r in range(height) %}var sum{{ r }} = Vector(); {% endfor %}

    let end = min(params.k, (part + 1u) * params.depth);
    for (var at = part * params.depth + 4u * rank; at < end; at += 4u * {{ team.size }}) {
        let rows = a_block(entry, top, at, end);
        let columns = b_block(entry, left, at, end);
{% for step in range(4) %}
        {% for r in range(height) %}sum{{ r }} += rows[{{ step }}][{{ r }}] * columns[{{ step }}]; {% endfor %}

{% endfor %}
    }
    // FXC takes no barrier in a loop that also holds the stores' own.
    {% for r in range(height) %}sum{{ r }} = across_team(sum{{ r }}); {% endfor %}

    for (var r = 0u; is_real && rank == 0u && r < {{ height }}u; r++) {
        store(matrix, top + r, left, sum0);
        {% for r in range(height - 1) %}sum{{ r }} = sum{{ r + 1 }}; {% endfor %}

    }
}
{{ team.per_team() }}
