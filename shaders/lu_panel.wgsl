// A team factors a panel of a few columns in place, by Gaussian elimination with partial pivoting.
// `a` is [batch, rows, columns] and strided. Members own rows in turn, and touch others' only between two
// barriers. The panel starts at row `first` of its matrix, whose first zero pivot is noted in `info`.
{% import "team.wgsl" as team with context %}
{% import "matrices.wgsl" as matrices %}
{% set barrier = "storageBarrier();" if cooperates else "" %}
var<storage, read_write> a: array<N>;
var<storage, read_write> pivots: array<u32>;
var<storage, read_write> info: array<u32>;
{{ matrices.addressing("a") }}

// A candidate for the pivot is the two words of its size, and its row. Sizes are in the order of
// their bits, with NaN on top. As in LAPACK, a complex size is the sum of the parts', and the first of equals wins.
fn candidate(x: N, row: u32) -> vec3<u32> {
    let size = {{ "T`abs(abs(real_N(x)) + abs(imag_N(x)))`" if number in ("c64", "c128") else "T`abs(x)`" }};
    return vec3({{ "size" if number in ("f64", "c128") else "0u, bitcast<u32>(size)" }}, row);
}
fn better(p: vec3<u32>, q: vec3<u32>) -> vec3<u32> {
    return select(p, q, lt_u64(p.xy, q.xy) | (eq_i64(p.xy, q.xy) & (q.z < p.z)));
}
{{ team.joining("best_of_team", "vec3<u32>", "better") }}

// FXC refuses the barriers if a loop between them stands in a condition, so the condition is in the loop.
fn eliminate(entry: u32, row: u32, column: u32, pivot: N, is_due: bool) {
    var factor = N`0`;
    if is_due {
        let below = a[a_at(entry, row, column)];
        factor = N`below if is_zero(below) else below / pivot`;
        a[a_at(entry, row, column)] = factor;
    }
    for (var later = column + 1u; later < params.columns; later++) {
        if is_due {
            let own = a[a_at(entry, row, later)];
            let above = a[a_at(entry, column, later)];
            a[a_at(entry, row, later)] = N`own - factor * above`;
        }
    }
}

fn run(entry: u32, rank: u32, is_real: bool) {
    var failed = 0u;
    for (var column = 0u; column < params.columns; column++) {
        var best = vec3(0u, 0u, column);
        for (var step = column / {{ team.size }}; step < params.steps; step++) {
            let row = step * {{ team.size }} + rank;
            if params.swaps != 0u && row >= column && row < params.rows {
                best = better(best, candidate(a[a_at(entry, row, column)], row));
            }
        }
        let chosen = best_of_team(best).z;
        {{ barrier }}
        for (var step = 0u; step < params.swap_steps; step++) {
            let at = step * {{ team.size }} + rank;
            if is_real && at < params.columns {
                let held = a[a_at(entry, column, at)];
                a[a_at(entry, column, at)] = a[a_at(entry, chosen, at)];
                a[a_at(entry, chosen, at)] = held;
            }
        }
        {{ barrier }}
        let pivot = a[a_at(entry, column, column)];
        if failed == 0u && is_zero_N(pivot) {
            failed = params.first + column + 1u;
        }
        if is_real && rank == 0u {
            pivots[entry * params.pivot_count + params.first + column] = params.first + chosen + 1u;
        }
        for (var step = column / {{ team.size }}; step < params.steps; step++) {
            let row = step * {{ team.size }} + rank;
            eliminate(entry, row, column, pivot, is_real && row > column && row < params.rows);
        }
    }
    if is_real && rank == 0u && (params.first == 0u || info[entry] == 0u) {
        info[entry] = failed;
    }
}
{{ team.per_team() }}
