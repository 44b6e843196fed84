// Softmax of the rows of `source`. A team owns a chunk of a row. Phase "whole" is for rows of one
// chunk, and walks it three times: for the maximum, for the total, and to store. For longer rows,
// "summary" finds each chunk's maximum and total in one walk, and "finish" joins those of its row.
//
// With `skewed`, the rows lie end to end and do not start on whole vectors. They are walked in whole
// vectors all the same, and one that two rows share is stored by the first.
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

{% if phase != "whole" %}
// The built-in is twice as fast. WGSL holds it to 3 + 2|x| units in the last place, and rounding the
// difference `x` already costs up to |x| of them. Below -87 the result would be denormal.
fn term(word: u32, largest: f32) -> f32 {
    let x = below_largest_f32(bitcast<f32>(word), largest);
    // Once a NaN is in the total, it reaches the whole row from there.
    return select({{ "select(0.0, x, isnan_f32(x))" if phase == "summary" else "0.0" }}, exp(x), magnitude(x) < 0x42AE0000u);
}
{% endif %}
{% if phase == "finish" %}
// A row's maximum, and the total of its weights.
fn joined_summaries(row: u32, rank: u32) -> vec2<f32> {
    var largest = -infinity();
    for (var chunk = rank; chunk < params.chunks; chunk += {{ team.size }}) {
        largest = maximum_f32(largest, summaries[row * params.chunks + chunk].x);
    }
    largest = largest_of_team(largest);
    var total = 0.0;
    for (var chunk = rank; chunk < params.chunks; chunk += {{ team.size }}) {
        let summary = summaries[row * params.chunks + chunk];
        total += summary.y * weight(bitcast<u32>(summary.x), largest);
    }
    return vec2(largest, total_of_team(total));
}
{% endif %}

fn result(word: u32, row: vec2<f32>) -> u32 {
{% if log %}
    return bitcast<u32>(below_largest_f32(bitcast<f32>(word), row.x) - row.y);
{% else %}
    return bitcast<u32>({{ "weight" if phase == "whole" else "term" }}(word, row.x) / row.y);
{% endif %}
}

{% set place = "0u, origin + " if skewed else "row, " %}
fn run(unit: u32, rank: u32, is_real: bool) {
    let row = unit / params.chunks;
    let first = (unit - row * params.chunks) * params.span + rank;
{% if skewed %}
    let skew = row * params.length % 4u;
    let origin = row * params.length - skew;
    let end = min((skew + params.length + 3u) / 4u, first - rank + params.span);
{% else %}
    let end = min(params.steps, first - rank + params.span);
{% endif %}
    var largest = -infinity();
    var total = 0.0;
{% if phase == "summary" %}
{% set count = 4 if lanes == 4 else 8 %}
    // With a finite start, a chunk that is all minus infinity has a total of 0. A NaN, which `max`
    // may drop, reaches the total.
    largest = from_bits(0xFF7FFFFFu);
    for (var step = first; step < end; step += {{ count }}u * {{ team.size }}) {
        var grown = largest;
{% for n in range(count) %}
        let step{{ n }} = step + {{ n }}u * {{ team.size }};
        let at{{ n }} = select(step, step{{ n }}, step{{ n }} < end) * {{ lanes }}u;
        var words{{ n }} = source({{ place }}at{{ n }});
{% for lane in range(4 if skewed else 0) %}
        words{{ n }}[{{ lane }}] = select(opaque(0xFF800000u), words{{ n }}[{{ lane }}], at{{ n }} + {{ lane }}u - skew < params.length);
{% endfor %}
        {% for lane in range(lanes) %}grown = max(grown, bitcast<f32>(words{{ n }}[{{ lane }}])); {% endfor %}

{% endfor %}
        var subtotal = 0.0;
{% for n in range(count) %}
        subtotal += select(0.0, {% for lane in range(lanes) %}{{ " + " if lane }}term(words{{ n }}[{{ lane }}], grown){% endfor %}, step{{ n }} < end);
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
    var own = joined_summaries(row, rank);
{% if skewed %}
    var next = joined_summaries(min(row + 1u, params.units / params.chunks - 1u), rank);
    {{ "next.y = log_f32(next.y);" if log }}
{% endif %}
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
    var own = vec2(largest, total_of_team(total));
{% endif %}
    {{ "own.y = log_f32(own.y);" if log }}
    let start = first{{ " + select(0u, %s, first == 0u && skew > 0u)" % team.size if skewed }};
    for (var step = start; is_real && step < end; step += {{ team.size }}) {
        let words = source({{ place }}step * {{ lanes }}u);
        sink({{ place }}step * {{ lanes }}u, array(
{% for lane in range(lanes) %}
            result(words[{{ lane }}], {{ "select(next, own, 4u * step + %du - skew < params.length)" % lane if skewed else "own" }}),
{% endfor %}
        ));
    }
{% endif %}
}
{{ team.per_team() }}
