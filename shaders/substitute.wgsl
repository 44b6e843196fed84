// One invocation solves a small triangular system for one column of `b`, and writes the solution over it.
// `a` is [batch, n, n] and `b` is [batch, n, columns], both strided. Only the lower triangle of `a` is
// read: an upper one comes with its rows and columns reversed.
{% import "entry.wgsl" as entry with context %}
{% import "matrices.wgsl" as matrices %}
{% set a = "b" if shares_buffer else "a" %}
{% if not shares_buffer %}
var<storage, read> a: array<N>;
{% endif %}
var<storage, read_write> b: array<N>;
{{ matrices.addressing("a") }}
{{ matrices.addressing("b") }}

fn run(thread: u32) {
    let entry = thread / params.columns;
    let column = thread - entry * params.columns;
    for (var row = 0u; row < params.n; row++) {
        var rest = b[b_at(entry, row, column)];
        for (var k = 0u; k < row; k++) {
            let factor = {{ a }}[a_at(entry, row, k)];
            let known = b[b_at(entry, k, column)];
            rest = N`rest - factor * known`;
        }
        if params.is_unit == 0u {
            let diagonal = {{ a }}[a_at(entry, row, row)];
            rest = N`rest / diagonal`;
        }
        b[b_at(entry, row, column)] = rest;
    }
}
{{ entry.per_thread() }}
