// Softmax of the rows of `source`. A team owns a chunk of a row. Phase "whole" is for rows of one
// chunk, and walks it three times: for the maximum, for the total, and to store. For longer rows,
// "summary" finds each chunk's maximum and total in one walk, and "finish" joins those of its row.
{% import "entry.wgsl" as entry with context %}
{% import "team.wgsl" as team with context %}
{{ entry.quads() }}
{{ accessors }}
{{ team.joining("largest_of_team", "f32", "maximum_f32") }}
{{ team.joining("total_of_team", "f32", "add_f32") }}
{% if phase != "whole" %}
var<storage, {{ "read" if phase == "finish" else "read_write" }}> summaries: array<vec2<f32>>;
{% endif %}

fn weight(word: u32, largest: f32) -> f32 { return softmax_weight(bitcast<f32>(word), largest); }

fn run(unit: u32, rank: u32, is_real: bool) {
    let row = unit / params.chunks;
    let first = (unit - row * params.chunks) * params.span + rank;
    let end = min(params.steps, first - rank + params.span);
    var largest = -infinity();
    var total = 0.0;
{% if phase == "summary" %}
{% set count = 8 // lanes %}
    // With a finite start, a chunk that is all minus infinity has a total of 0. A NaN, which `max`
    // may drop, reaches the total.
    largest = from_bits(0xFF7FFFFFu);
    for (var step = first; step < end; step += {{ count }}u * {{ team.size }}) {
        var grown = largest;
{% for n in range(count) %}
        let step{{ n }} = step + {{ n }}u * {{ team.size }};
        let words{{ n }} = source(row, select(step, step{{ n }}, step{{ n }} < end) * {{ lanes }}u);
        {% for lane in range(lanes) %}grown = max(grown, bitcast<f32>(words{{ n }}[{{ lane }}])); {% endfor %}

{% endfor %}
        var subtotal = 0.0;
{% for n in range(count) %}
        subtotal += select(0.0, {% for lane in range(lanes) %}{{ " + " if lane }}weight(words{{ n }}[{{ lane }}], grown){% endfor %}, step{{ n }} < end);
{% endfor %}
        total = total * weight(bitcast<u32>(largest), grown) + subtotal;
        largest = grown;
    }
    let joined = largest_of_team(largest);
    total = total_of_team(total * weight(bitcast<u32>(largest), joined));
    if is_real && rank == 0u {
        summaries[unit] = vec2(joined, total);
    }
{% else %}
{% if phase == "finish" %}
    for (var chunk = rank; chunk < params.chunks; chunk += {{ team.size }}) {
        largest = maximum_f32(largest, summaries[row * params.chunks + chunk].x);
    }
    largest = largest_of_team(largest);
    for (var chunk = rank; chunk < params.chunks; chunk += {{ team.size }}) {
        let summary = summaries[row * params.chunks + chunk];
        total += summary.y * weight(bitcast<u32>(summary.x), largest);
    }
{% else %}
    for (var step = first; step < end; step += {{ team.size }}) {
        let words = source(row, step * {{ lanes }}u);
{% for lane in range(lanes) %}
        largest = maximum_f32(largest, bitcast<f32>(words[{{ lane }}]));
{% endfor %}
    }
    largest = largest_of_team(largest);
    for (var block = first; block < end; block += 32u * {{ team.size }}) {
        var subtotal = 0.0;
        for (var step = block; step < min(end, block + 32u * {{ team.size }}); step += {{ team.size }}) {
            let words = source(row, step * {{ lanes }}u);
{% for lane in range(lanes) %}
            subtotal += weight(words[{{ lane }}], largest);
{% endfor %}
        }
        total += subtotal;
    }
{% endif %}
    total = total_of_team(total);
    let scale = {{ "log_f32(total)" if log else "total" }};
{# Past the end, an invocation stores its own first step again. #}
{% set count = 4 // lanes if phase == "finish" else 1 %}
    for (var step = first; is_real && step < end; step += {{ count }}u * {{ team.size }}) {
{% for n in range(count) %}
        let at{{ n }} = select(step, step + {{ n }}u * {{ team.size }}, step + {{ n }}u * {{ team.size }} < end) * {{ lanes }}u;
        let words{{ n }} = source(row, at{{ n }});
{% endfor %}
{% for n in range(count) %}
        sink(row, at{{ n }}, array(
{% for lane in range(lanes) %}
{% if log %}
            bitcast<u32>(below_largest_f32(bitcast<f32>(words{{ n }}[{{ lane }}]), largest) - scale),
{% else %}
            bitcast<u32>(weight(words{{ n }}[{{ lane }}], largest) / scale),
{% endif %}
{% endfor %}
        ));
{% endfor %}
    }
{% endif %}
}
{{ team.per_team() }}
