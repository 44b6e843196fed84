// Elementwise ops, copies and gathers. One invocation computes {{ lanes }} neighbouring elements of
// `source` and stores them in `sink`; both are generated from the operands' layouts.
// No two invocations store the same element.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}

fn run(thread: u32) {
    let first = thread * {{ lanes }}u;
{% if repeated %}
    // `source` gives one lane at a time. `repeated` has the number of words of each result.
{% for lane in range(lanes) %}
    let lane{{ lane }} = source(min(first + {{ lane }}u, params.last));
{% endfor %}
    sink(first, array(
{% for width in repeated %}
{% set start = repeated[:loop.index0] | sum %}
        {% for lane in range(lanes) %}{% for n in range(start, start + width) %}lane{{ lane }}[{{ n }}], {% endfor %}{% endfor %}

{% endfor %}
    ));
{% else %}
    sink(first, source(first));
{% endif %}
}
{{ entry.per_thread() }}
