// A computation that alternates between totals over a row and work on its elements, such as a norm. A
// team owns a row. In each stage it walks the row for some totals, and then works out the values that
// follow from them. Later expressions read both as `supplied` values. A row may skip a walk whose totals it
// does not need, as that has no barrier. Last come the stores.
{% import "entry.wgsl" as entry with context %}
{% import "team.wgsl" as team with context %}
{{ entry.quads() }}
{% for number in range(values) %}
var<private> supplied{{ number }}: u32;
{% endfor %}
{{ accessors }}
{{ team.joining("maximum_of_team", "f32", "maximum_f32") }}
{{ team.joining("add_of_team", "f32", "add_f32") }}
// Two sums share their barriers, which cost more than their arithmetic.
fn add_both(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return a + b; }
{{ team.joining("both_of_team", "vec2<f32>", "add_both") }}

fn run(row: u32, rank: u32, is_real: bool) {
{% for totals, kept, guard in stages %}
{% if totals %}
{% for number, combine in totals %}
    var total{{ number }} = {{ "0.0" if combine == "add" else "-infinity()" }};
{% endfor %}
    let end{{ loop.index0 }} = {{ "params.steps" if guard is none else "select(0u, params.steps, supplied%d != 0u)" % guard }};
    // Blocks of 32 steps keep the rounding of a long sum small.
    for (var block = rank; block < end{{ loop.index0 }}; block += 32u * {{ team.size }}) {
{% for number, combine in totals %}
        var part{{ number }} = {{ "0.0" if combine == "add" else "total%d" % number }};
{% endfor %}
        for (var step = block; step < min(params.steps, block + 32u * {{ team.size }}); step += {{ team.size }}) {
            let words = terms{{ loop.index0 }}(row, step * {{ lanes }}u);
{% for number, combine in totals %}
{% for word in range(loop.index0 * lanes, loop.index * lanes) %}
            part{{ number }} = {{ combine }}_f32(part{{ number }}, bitcast<f32>(words[{{ word }}]));
{% endfor %}
{% endfor %}
        }
{% for number, combine in totals %}
        total{{ number }} = {{ combine }}_f32(total{{ number }}, part{{ number }});
{% endfor %}
    }
{% for pair in totals | batch(2) %}
{% if pair | map("last") | list == ["add", "add"] %}
    let both{{ pair[0][0] }} = bitcast<vec2<u32>>(both_of_team(vec2(total{{ pair[0][0] }}, total{{ pair[1][0] }})));
    supplied{{ pair[0][0] }} = both{{ pair[0][0] }}.x;
    supplied{{ pair[1][0] }} = both{{ pair[0][0] }}.y;
{% else %}
{% for number, combine in pair %}
    supplied{{ number }} = bitcast<u32>({{ combine }}_of_team(total{{ number }}));
{% endfor %}
{% endif %}
{% endfor %}
{% endif %}
{% for number in kept %}
    supplied{{ number }} = value{{ number }}(row, 0u)[0];
{% endfor %}
{% endfor %}
{% if row_results %}
    if is_real && rank == 0u {
        row_sink(row, array({% for number in row_results %}supplied{{ number }}, {% endfor %}));
    }
{% endif %}
{% if has_elements %}
    for (var step = rank; is_real && step < params.steps; step += {{ team.size }}) {
        sink(row, step * {{ lanes }}u, elements(row, step * {{ lanes }}u));
    }
{% endif %}
}
{{ team.per_team() }}
