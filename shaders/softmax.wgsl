// Softmax of short rows in one dispatch. A team of {{ team }} invocations owns a row of `source` and of
// `sink`, and walks it three times: for the maximum, for the total, and to store. The launcher
// bounds the row's length, which keeps those loops within lavapipe's cap.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
{% if team > 1 %}
var<workgroup> shares: array<f32, {{ team }}>;
{% endif %}

{% macro across_team(value, function) %}
{% if team > 1 %}
    shares[member] = {{ value }};
    for (var half = {{ team // 2 }}u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if member < half {
            shares[member] = {{ function }}(shares[member], shares[member + half]);
        }
    }
    workgroupBarrier();
    {{ value }} = shares[0];
    workgroupBarrier();
{% endif %}
{% endmacro %}

fn run(row: u32{{ ", member: u32" if team > 1 }}) {
    {{ "let member = 0u;" if team == 1 }}
    var largest = -infinity();
    for (var step = member; step < params.steps; step += {{ team }}u) {
        let words = source(row, step * {{ lanes }}u);
{% for lane in range(lanes) %}
        largest = maximum_f32(largest, bitcast<f32>(words[{{ lane }}]));
{% endfor %}
    }
{{ across_team("largest", "maximum_f32") }}
    var total = 0.0;
    for (var block = member; block < params.steps; block += {{ 32 * team }}u) {
        var subtotal = 0.0;
        for (var step = block; step < min(params.steps, block + {{ 32 * team }}u); step += {{ team }}u) {
            let words = source(row, step * {{ lanes }}u);
{% for lane in range(lanes) %}
            subtotal += exp_f32(below_largest_f32(bitcast<f32>(words[{{ lane }}]), largest));
{% endfor %}
        }
        total += subtotal;
    }
{{ across_team("total", "add_f32") }}
    let scale = {{ "log_f32(total)" if log else "total" }};
    for (var step = member; step < params.steps; step += {{ team }}u) {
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
}
{{ entry.per_group() if team > 1 else entry.per_thread() }}
