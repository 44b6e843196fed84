// Softmax of the rows of `source`. A team owns a chunk of a row. Phase "whole" is for rows of one
// chunk, and walks it three times: for the maximum, for the total, and to store. For longer rows,
// "summary" stores each chunk's maximum and total, and "finish" joins those of its row and stores.
{% import "entry.wgsl" as entry with context %}
{% import "team.wgsl" as team with context %}
{{ entry.quads() }}
{{ accessors }}
{{ team.joining("largest_of_team", "f32", "maximum_f32") }}
{{ team.joining("total_of_team", "f32", "add_f32") }}
{% if phase != "whole" %}
var<storage, {{ "read" if phase == "finish" else "read_write" }}> summaries: array<vec2<f32>>;
{% endif %}

fn run(unit: u32, rank: u32, is_real: bool) {
    let row = unit / params.chunks;
    let first = (unit - row * params.chunks) * params.span + rank;
    let end = min(params.steps, first - rank + params.span);
    var largest = -infinity();
    var total = 0.0;
{% if phase == "finish" %}
    for (var chunk = rank; chunk < params.chunks; chunk += {{ team.size }}) {
        largest = maximum_f32(largest, summaries[row * params.chunks + chunk].x);
    }
    largest = largest_of_team(largest);
    for (var chunk = rank; chunk < params.chunks; chunk += {{ team.size }}) {
        let summary = summaries[row * params.chunks + chunk];
        total += summary.y * exp_f32(below_largest_f32(summary.x, largest));
    }
{% else %}
    for (var step = first; step < end; step += {{ team.size }}) {
        let words = source(row, step * {{ lanes }}u);
{% for lane in range(lanes) %}
        largest = maximum_f32(largest, bitcast<f32>(words[{{ lane }}]));
{% endfor %}
    }
    largest = largest_of_team(largest);
    // A chunk that is all minus infinity weighs nothing, if the rest of its row is not.
    let shift = {{ "select(largest, 0.0, isinf_f32(largest) && signbit_f32(largest))" if phase == "summary" else "largest" }};
    for (var block = first; block < end; block += 32u * {{ team.size }}) {
        var subtotal = 0.0;
        for (var step = block; step < min(end, block + 32u * {{ team.size }}); step += {{ team.size }}) {
            let words = source(row, step * {{ lanes }}u);
{% for lane in range(lanes) %}
            subtotal += exp_f32(below_largest_f32(bitcast<f32>(words[{{ lane }}]), shift));
{% endfor %}
        }
        total += subtotal;
    }
{% endif %}
    total = total_of_team(total);
{% if phase == "summary" %}
    if is_real && rank == 0u {
        summaries[unit] = vec2(largest, total);
    }
{% else %}
    let scale = {{ "log_f32(total)" if log else "total" }};
    for (var step = first; is_real && step < end; step += {{ team.size }}) {
        let words = source(row, step * {{ lanes }}u);
        sink(row, step * {{ lanes }}u, array(
{% for lane in range(lanes) %}
{% if log %}
            bitcast<u32>(below_largest_f32(bitcast<f32>(words[{{ lane }}]), largest) - scale),
{% else %}
            bitcast<u32>(exp_f32(below_largest_f32(bitcast<f32>(words[{{ lane }}]), largest)) / scale),
{% endif %}
{% endfor %}
        ));
    }
{% endif %}
}
{{ team.per_team() }}
