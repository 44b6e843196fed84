// A product with few rows or few columns. A team owns a {{ height }} x 4 tile over one part of the depth, and its
// members take turns at four steps each, so that even a small result keeps a GPU busy.
{% import "team.wgsl" as team with context %}
{% include "matmul_blocks.wgsl" %}
fn added(a: Vector, b: Vector) -> Vector { return a + b; }
{{ team.joining("across_team", "Vector", "added") }}

{% if "half" in (a_type, b_type) %}
// Decoding a half takes a dozen instructions, and the GPU's own conversion one. WGSL lets that lose
// denormals and infinities, so it is used only where it keeps both.
fn floats_of(bits: array<vec4<u32>, 4>) -> array<Vector, 4> {
    let trial = bitcast<vec2<u32>>(unpack2x16float(opaque(0x7C000001u)));
    if opaque(trial.x) == 0x33800000u && opaque(trial.y) == 0x7F800000u {
        return array<Vector, 4>({% for n in range(4) %}Vector({% for lane in "xyzw" %}unpack2x16float(bits[{{ n }}].{{ lane }}).x, {% endfor %}), {% endfor %});
    }
    return array<Vector, 4>({% for n in range(4) %}bitcast<Vector>(vec4({% for lane in "xyzw" %}decode_float16(bits[{{ n }}].{{ lane }} & 0xFFFFu), {% endfor %})), {% endfor %});
}
{% endif %}

fn run(tile: u32, rank: u32, is_real: bool) {
    let band = tile / params.across;
    let matrix = band / params.down;
    let part = matrix / params.batch;
    let entry = matrix - part * params.batch;
    let top = (band - matrix * params.down) * 4u;
    let left = (tile - band * params.across) * 4u;
    {% for r in range(height) %}var sum{{ r }} = Vector(); {% endfor %}

    let a_first = a_origins(entry, top);
    let b_first = b_origins(entry, left);
    let end = min(params.k, (part + 1u) * params.depth);
    for (var at = part * params.depth + 4u * rank; at < end; at += 4u * {{ team.size }}) {
        let of_a = a_block(a_first, at, end);
        let of_b = b_block(b_first, at, end);
        let rows = {{ "floats_of(of_a)" if a_type == "half" else "of_a" }};
        let columns = {{ "floats_of(of_b)" if b_type == "half" else "of_b" }};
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
