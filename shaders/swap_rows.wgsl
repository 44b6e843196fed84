// One invocation makes a run of row swaps in one column of `a`, which is [batch, rows, columns] and strided.
// Swap `i` exchanges rows `i` and `pivots[entry, i] - 1`. A pivot that is out of range swaps nothing.
// The `gap` columns from `gap_start` on are left out.
{% import "entry.wgsl" as entry with context %}
{% import "matrices.wgsl" as matrices %}
var<storage, read> pivots: array<u32>;
var<storage, read_write> a: array<{{ entry.bits }}>;
{{ matrices.addressing("a") }}

fn run(thread: u32) {
    let entry = thread / params.columns;
    let counted = thread - entry * params.columns;
    let column = counted + select(0u, params.gap, counted >= params.gap_start);
    for (var step = 0u; step < params.count; step++) {
        let row = params.first + step * params.direction;
        let other = pivots[entry * params.pivot_count + row] - 1u;
        if other != row && other < params.rows {
            let held = a[a_at(entry, row, column)];
            a[a_at(entry, row, column)] = a[a_at(entry, other, column)];
            a[a_at(entry, other, column)] = held;
        }
    }
}
{{ entry.per_thread() }}
