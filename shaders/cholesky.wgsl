// A team writes the Cholesky factor of a small block over the block's lower triangle, a column at a time.
// `a` is [batch, rows, rows] and strided. Members own rows in turn, and see each other's after a barrier.
// The block starts at row `first` of its matrix, whose first bad minor is noted in `info`.
{% import "team.wgsl" as team with context %}
{% import "matrices.wgsl" as matrices %}
{% set barrier = "storageBarrier();" if cooperates else "" %}
var<storage, read_write> a: array<N>;
var<storage, read_write> info: array<u32>;
{{ matrices.addressing("a") }}

// Takes from an element what the finished columns account for. The loop stands in no condition, for FXC.
fn reduce_element(entry: u32, row: u32, column: u32, is_due: bool) {
    var known = N`0`;
    for (var k = 0u; k < column; k++) {
        if is_due {
            let own = a[a_at(entry, row, k)];
            let other = a[a_at(entry, column, k)];
            known = N`known + own * conj(other)`;
        }
    }
    if is_due {
        let given = a[a_at(entry, row, column)];
        a[a_at(entry, row, column)] = N`given - known`;
    }
}

fn run(entry: u32, rank: u32, is_real: bool) {
    var failed = 0u;
    for (var column = 0u; column < params.rows; column++) {
        for (var step = column / {{ team.size }}; step < params.steps; step++) {
            let row = step * {{ team.size }} + rank;
            reduce_element(entry, row, column, is_real && row >= column && row < params.rows);
        }
        {{ barrier }}
        let square = real_N(a[a_at(entry, column, column)]);
        let root = T`sqrt(square)`;
        if failed == 0u && !T`square > 0` {
            failed = params.first + column + 1u;
        }
        {{ barrier }}
        for (var step = column / {{ team.size }}; step < params.steps; step++) {
            let row = step * {{ team.size }} + rank;
            if is_real && row >= column && row < params.rows {
                let below = over_real_N(a[a_at(entry, row, column)], root);
                a[a_at(entry, row, column)] = select(below, from_real_N(root), row == column);
            }
        }
        {{ barrier }}
    }
    if is_real && rank == 0u && (params.first == 0u || info[entry] == 0u) {
        info[entry] = failed;
    }
}

{{ team.per_team() }}
