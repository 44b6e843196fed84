// Attention for a few queries, as in decoding. A workgroup of 8 x 8 owns one query and a span of its keys.
// Each line of 8 invocations takes every eighth key, and spreads that key's columns over its members, so
// neighbours load neighbouring vectors. A line keeps an online softmax of its own: the largest score, and the
// total and the weighted values relative to that. The lines are joined at the end, in a fixed order.
//
// A query with several spans leaves each one's state in `partials`, which is [queries, spans, {{ 8 * value_chunks + 1 }}].
// A second dispatch has no keys to walk, and takes in `params.joined` of those states instead. The parameters
// decide all of this, so a cache that grows stays on one pipeline.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
var<storage, read_write> partials: array<vec4<f32>>;
var<workgroup> shares: array<array<vec4<f32>, 8>, {{ 8 * value_chunks }}>;
var<workgroup> line_largest: array<f32, 8>;
var<workgroup> line_totals: array<f32, 8>;
{% set state_size = 8 * value_chunks + 1 %}

fn floats(words: array<u32, 4>) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(words[0], words[1], words[2], words[3]));
}

fn scored(product: f32, matrix: u32, line: u32, place: u32, end: u32) -> f32 {
    let added = bitcast<f32>(bias(matrix, line, min(place, end - 1u))[0]);
    return select(product + added, -infinity(), place >= end || (isinf_f32(added) && signbit_f32(added)));
}

fn run(group: u32, member: u32) {
    let x = member % 8u;
    let y = member / 8u;
    let row = group / params.spans;
    let matrix = row / params.queries;
    let line = row - matrix * params.queries;
    let start = (group - row * params.spans) * params.span;
    let end = min(params.keys, start + params.span);
{% for chunk in range(key_chunks) %}
    let column{{ chunk }} = min({{ 32 * chunk }}u + 4u * x, params.key_width - 4u);
    let query{{ chunk }} = floats(query(matrix, line, column{{ chunk }}));
{% endfor %}
    // With a finite start, a line that sees no key has a total of 0.
    var largest = from_bits(0xFF7FFFFFu);
    var total = 0.0;
    {% for chunk in range(value_chunks) %}var sum{{ chunk }} = vec4(0.0); {% endfor %}

    for (var first = start; first < end; first += 32u) {
        let places = first + y + vec4(0u, 8u, 16u, 24u);
        let safe = min(places, vec4(end - 1u));
        var products = vec4(0.0);
{% for chunk in range(key_chunks) %}
        let terms{{ chunk }} = vec4({% for n in range(4) %}dot(query{{ chunk }}, floats(key(matrix, safe[{{ n }}], column{{ chunk }}))), {% endfor %});
        products += select(vec4(0.0), terms{{ chunk }}, {{ 32 * chunk }}u + 4u * x < params.key_width);
{% endfor %}
        shares[y][x] = products;
        workgroupBarrier();
        products = shares[y][0]{% for n in range(1, 8) %} + shares[y][{{ n }}]{% endfor %};
        workgroupBarrier();
        let scores = vec4({% for n in range(4) %}scored(products[{{ n }}], matrix, line, places[{{ n }}], end), {% endfor %});
        let grown = max(max(largest, max(scores.x, scores.y)), max(scores.z, scores.w));
        let decay = softmax_weight(largest, grown);
        let weights = vec4({% for n in range(4) %}softmax_weight(scores[{{ n }}], grown), {% endfor %});
        largest = grown;
        total = total * decay + ((weights.x + weights.y) + (weights.z + weights.w));
{% for chunk in range(value_chunks) %}
        sum{{ chunk }} *= decay;
{% for n in range(4) %}
        let value{{ chunk }}_{{ n }} = floats(value(matrix, safe[{{ n }}], min({{ 32 * chunk }}u + 4u * x, params.value_width - 4u)));
        sum{{ chunk }} += weights[{{ n }}] * select(vec4(0.0), value{{ chunk }}_{{ n }}, places[{{ n }}] < end);
{% endfor %}
{% endfor %}
    }
    for (var earlier = y; earlier < params.joined; earlier += 8u) {
        let at = (row * params.joined + earlier) * {{ state_size }}u;
        let state = partials[at];
        let grown = max(largest, state.x);
        let decay = softmax_weight(largest, grown);
        let weight = softmax_weight(state.x, grown);
        largest = grown;
        total = total * decay + state.y * weight;
{% for chunk in range(value_chunks) %}
        sum{{ chunk }} = sum{{ chunk }} * decay + partials[at + {{ 8 * chunk + 1 }}u + x] * weight;
{% endfor %}
    }

    if x == 0u {
        line_largest[y] = largest;
    }
    workgroupBarrier();
    var top = line_largest[0];
    {% for n in range(1, 8) %}top = max(top, line_largest[{{ n }}]); {% endfor %}

    let share = softmax_weight(largest, top);
    if x == 0u {
        line_totals[y] = total * share;
    }
{% for chunk in range(value_chunks) %}
    shares[{{ 8 * chunk }}u + y][x] = sum{{ chunk }} * share;
{% endfor %}
    workgroupBarrier();
    // From here on, a line owns 32 columns of the result.
    if y < {{ value_chunks }}u {
        total = line_totals[0]{% for n in range(1, 8) %} + line_totals[{{ n }}]{% endfor %};
        let sum = shares[8u * y][x]{% for n in range(1, 8) %} + shares[8u * y + {{ n }}u][x]{% endfor %};
        if params.spans > 1u {
            partials[group * {{ state_size }}u + 1u + member] = sum;
            if member == 0u {
                partials[group * {{ state_size }}u] = vec4(top, total, 0.0, 0.0);
            }
        } else if 4u * member < params.value_width {
            // A query that sees no key gives zeros.
            let words = bitcast<vec4<u32>>(sum * select(1.0 / total, 0.0, is_zero(total)));
            sink(matrix, line, 4u * member, array(words.x, words.y, words.z, words.w));
        }
    }
}
{{ entry.per_group() }}
