// Attention that never stores its scores. A workgroup of 8 x 8 owns 32 queries, or in phase "keys" 32
// keys, and meets the others 32 at a time. An invocation has 4 x 4 of those scores: a vector over its own
// rows y, y + 8, ... for each of the others x, x + 8, ... Softmax is online, so totals are scaled down
// whenever a row's maximum grows. `pairs(entry, query, key)` gives a bias and a dropout factor.
//
// Phase "forward" gives the output. "queries" first finds each row's statistics, stores them, and then
// gives the queries' gradient. "keys" reads those, and gives the gradients of the keys and the values.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
{% if phase != "forward" %}
// For each query: the largest score, one over the total, and the weighted mean of the weights' gradients.
var<storage, {{ "read" if phase == "keys" else "read_write" }}> statistics: array<vec4<f32>>;
{% endif %}
// Rows of 8 vectors, with a spare one that spreads them over the banks.
var<workgroup> own_tile: array<array<vec4<f32>, 9>, 32>;
var<workgroup> other_tile: array<array<vec4<f32>, 9>, 32>;
var<workgroup> shares: array<array<vec4<f32>, 9>, 32>;
var<private> matrix: u32;
var<private> own_first: u32;
var<private> x: u32;
var<private> y: u32;
{% set own, other = ("keys", "queries") if phase == "keys" else ("queries", "keys") %}
{% set widths = {"query": "key", "key": "key", "value": "value", "upstream": "value"} %}
{% set chunks = {"key": key_chunks, "value": value_chunks} %}

{% macro stage(tile, name, first, count) %}
    for (var band = 0u; band < 32u; band += 8u) {
        let line = band + y;
        let words = {{ name }}(matrix, min({{ first }} + line, params.{{ count }} - 1u), min(column, params.{{ widths[name] }}_width - 4u));
        let is_real = {{ first }} + line < params.{{ count }} && column < params.{{ widths[name] }}_width;
        {{ tile }}[line][x] = bitcast<vec4<f32>>(select(vec4(0u), vec4(words[0], words[1], words[2], words[3]), is_real));
    }
{% endmacro %}

{# Defines `name(first)`: the dot products of the own rows of `mine` with 32 rows of `theirs`. #}
{% macro products(name, mine, theirs) %}
fn {{ name }}(first: u32) -> array<vec4<f32>, 4> {
    {% for c in range(4) %}var sum{{ c }} = vec4(0.0); {% endfor %}

    for (var start = 0u; start < params.{{ widths[mine] }}_width; start += 32u) {
        let column = start + 4u * x;
{{ stage("own_tile", mine, "own_first", own) }}
{{ stage("other_tile", theirs, "first", other) }}
        workgroupBarrier();
        for (var quad = 0u; quad < 8u; quad++) {
            {% for r in range(4) %}let row{{ r }} = own_tile[y + {{ 8 * r }}u][quad]; {% endfor %}

{% for c in range(4) %}
            let other{{ c }} = other_tile[x + {{ 8 * c }}u][quad];
            sum{{ c }} += vec4({% for r in range(4) %}dot(row{{ r }}, other{{ c }}), {% endfor %});
{% endfor %}
        }
        workgroupBarrier();
    }
    return array<vec4<f32>, 4>(sum0, sum1, sum2, sum3);
}
{% endmacro %}

{# Defines `name(first, column, sums)`, which adds the weights in `shares` times 32 rows of `theirs`. #}
{% macro weighing(name, theirs) %}
fn {{ name }}(first: u32, column: u32, sums: array<vec4<f32>, 4>) -> array<vec4<f32>, 4> {
    {% for r in range(4) %}var sum{{ r }} = sums[{{ r }}]; {% endfor %}

{{ stage("other_tile", theirs, "first", other) }}
    workgroupBarrier();
    for (var line = 0u; line < 32u; line += 4u) {
{% for n in range(4) %}
        let weights{{ n }} = shares[line + {{ n }}u][y];
        let row{{ n }} = other_tile[line + {{ n }}u][x];
        {% for r in range(4) %}sum{{ r }} += weights{{ n }}[{{ r }}] * row{{ n }}; {% endfor %}

{% endfor %}
    }
    workgroupBarrier();
    return array<vec4<f32>, 4>(sum0, sum1, sum2, sum3);
}
{% endmacro %}

{% macro accumulate(sums, function, width, weights) %}
{% for c in range(4) %}
        shares[x + {{ 8 * c }}u][y] = {{ weights.replace("#", c | string) }};
{% endfor %}
        for (var start = 0u; start < params.{{ width }}_width; start += 32u) {
            let weighed = {{ function }}(first, start + 4u * x, {{ sums }}0);
            {% for chunk in range(1, chunks[width]) %}{{ sums }}{{ chunk - 1 }} = {{ sums }}{{ chunk }}; {% endfor %}

            {{ sums }}{{ chunks[width] - 1 }} = weighed;
        }
{% endmacro %}

{% macro declare(sums, width) %}
    {% for chunk in range(chunks[width]) %}var {{ sums }}{{ chunk }} = array<vec4<f32>, 4>(); {% endfor %}

{% endmacro %}

{% macro store(sink, sums, width, factors) %}
{% for chunk in range(chunks[width]) %}
{% for r in range(4) %}
    if own_first + y + {{ 8 * r }}u < params.{{ own }} && {{ 32 * chunk }}u + 4u * x < params.{{ width }}_width {
        let words = bitcast<vec4<u32>>({{ sums }}{{ chunk }}[{{ r }}] * {{ factors }}[{{ r }}]);
        {{ sink }}(matrix, own_first + y + {{ 8 * r }}u, {{ 32 * chunk }}u + 4u * x, array(words.x, words.y, words.z, words.w));
    }
{% endfor %}
{% endfor %}
{% endmacro %}

{# Sets `score0` to `score3`, which are minus infinity where a pair is hidden, and the dropout factors.
   Here and in `accumulate`, registers rotate through a loop. Unrolled, FXC takes many seconds. #}
{% macro scores() %}
        let raw = score_products(first);
        {% for c in range(4) %}var score{{ c }} = raw[{{ c }}]; var kept{{ c }} = vec4(0.0); {% endfor %}

        for (var theirs = first + x; theirs < first + 32u; theirs += 8u) {
            {% for r in range(4) %}let pair{{ r }} = scored(score0[{{ r }}], own_first + y + {{ 8 * r }}u, theirs); {% endfor %}

            score0 = score1; score1 = score2; score2 = score3; score3 = vec4(pair0.x, pair1.x, pair2.x, pair3.x);
            kept0 = kept1; kept1 = kept2; kept2 = kept3; kept3 = vec4(pair0.y, pair1.y, pair2.y, pair3.y);
        }
{% endmacro %}

fn scored(product: f32, mine: u32, theirs: u32) -> vec2<f32> {
    let own = min(mine, params.{{ own }} - 1u);
    let other = min(theirs, params.{{ other }} - 1u);
    let words = pairs(matrix, {{ "other, own" if phase == "keys" else "own, other" }});
    let bias = bitcast<f32>(words[0]);
    let is_hidden = other != theirs || (isinf_f32(bias) && signbit_f32(bias));
    return vec2(select(product + bias, -infinity(), is_hidden), bitcast<f32>(words[1]));
}

fn exponentials(scores: vec4<f32>, largest: vec4<f32>) -> vec4<f32> {
    return vec4({% for r in range(4) %}softmax_weight(scores[{{ r }}], largest[{{ r }}]), {% endfor %});
}

{% for name, step in (("largest_of_row", "max(joined, share)"), ("total_of_row", "joined + share")) if phase != "keys" %}
fn {{ name }}(value: vec4<f32>) -> vec4<f32> {
    shares[x][y] = value;
    workgroupBarrier();
    var joined = shares[0][y];
{% for n in range(1, 8) %}
    { let share = shares[{{ n }}][y]; joined = {{ step }}; }
{% endfor %}
    workgroupBarrier();
    return joined;
}
{% endfor %}

{% if phase == "keys" %}
{{ products("score_products", "key", "query") }}
{{ products("upstream_products", "value", "upstream") }}
{{ weighing("weigh_upstream", "upstream") }}
{{ weighing("weigh_queries", "query") }}
{% else %}
{{ products("score_products", "query", "key") }}
{{ products("upstream_products", "upstream", "value") if phase == "queries" }}
{{ weighing("weigh", "key" if phase == "queries" else "value") }}
{% endif %}

fn run(group: u32, member: u32) {
    // The bounds of the loops come from values that every invocation is seen to share.
    let top = group % params.tiles * 32u;
    matrix = group / params.tiles;
    own_first = top;
    x = member % 8u;
    y = member / 8u;
{% if phase == "keys" %}
{{ declare("of_keys", "key") }}
{{ declare("of_values", "value") }}
    for (var first = select(0u, top, params.causal != 0u); first < params.queries; first += 32u) {
{{ scores() }}
        let slopes = upstream_products(first);
{% for c in range(4) %}
        let row{{ c }} = statistics[matrix * params.queries + min(first + x + {{ 8 * c }}u, params.queries - 1u)];
        let weight{{ c }} = exponentials(score{{ c }}, vec4(row{{ c }}.x)) * row{{ c }}.y;
{% endfor %}
{{ accumulate("of_values", "weigh_upstream", "value", "weight# * kept#") }}
{{ accumulate("of_keys", "weigh_queries", "key", "weight# * (slopes[#] * kept# - row#.z)") }}
    }
{{ store("key_sink", "of_keys", "key", "vec4(1.0)") }}
{{ store("value_sink", "of_values", "value", "vec4(1.0)") }}
{% else %}
    let end = select(params.keys, min(params.keys, top + 32u), params.causal != 0u);
    var largest = vec4(from_bits(0xFF7FFFFFu));
    var total = vec4(0.0);
{{ declare("sums", "value") if phase == "forward" else "    var mean_slope = vec4(0.0);" }}
    for (var first = 0u; first < end; first += 32u) {
{{ scores() }}
        let grown = largest_of_row(max(max(largest, max(score0, score1)), max(score2, score3)));
        let decay = exponentials(largest, grown);
        largest = grown;
        {% for c in range(4) %}let weight{{ c }} = exponentials(score{{ c }}, largest); {% endfor %}

        total = total * decay + ((weight0 + weight1) + (weight2 + weight3));
{% if phase == "forward" %}
{% for chunk in range(value_chunks) %}
        {% for r in range(4) %}sums{{ chunk }}[{{ r }}] *= decay[{{ r }}]; {% endfor %}

{% endfor %}
{{ accumulate("sums", "weigh", "value", "weight# * kept#") }}
{% else %}
        let slopes = upstream_products(first);
        mean_slope = mean_slope * decay{% for c in range(4) %} + weight{{ c }} * kept{{ c }} * slopes[{{ c }}]{% endfor %};
{% endif %}
    }
    total = total_of_row(total);
    // A query that sees no key gives zeros.
    let inverse = vec4({% for r in range(4) %}select(1.0 / total[{{ r }}], 0.0, is_zero(total[{{ r }}])), {% endfor %});
{% if phase == "forward" %}
{{ store("sink", "sums", "value", "inverse") }}
{% else %}
    mean_slope = total_of_row(mean_slope) * inverse;
{% for r in range(4) %}
    if x == 0u && top + y + {{ 8 * r }}u < params.queries {
        statistics[matrix * params.queries + top + y + {{ 8 * r }}u] = vec4(largest[{{ r }}], inverse[{{ r }}], mean_slope[{{ r }}], 0.0);
    }
{% endfor %}
{{ declare("sums", "key") }}
    for (var first = 0u; first < end; first += 32u) {
{{ scores() }}
        let slopes = upstream_products(first);
{{ accumulate("sums", "weigh", "key", "exponentials(score#, largest) * inverse * (slopes[#] * kept# - mean_slope)") }}
    }
{{ store("sink", "sums", "key", "vec4(bitcast<f32>(params.scale))") }}
{% endif %}
{% endif %}
}
{{ entry.per_group() }}
