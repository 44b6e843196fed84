// Elementwise ops, copies and gathers. One invocation computes {{ lanes }} neighbouring elements of
// `source` and stores them in `sink`; both are generated from the operands' layouts.
// No two invocations store the same element.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}

fn run(thread: u32) {
    let first = thread * {{ lanes }}u;
    sink(first, source(first));
}
{{ entry.per_thread() }}
