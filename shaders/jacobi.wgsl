// Jacobi's method, with an invocation for each small matrix. It rotates pairs of columns until a
// Hermitian matrix is diagonal, or until any other has orthogonal columns. `work` holds the scaled
// matrix on top of the product of the rotations, and `info` is 1 while more sweeps are needed.
// The last dispatch sorts the columns: by rising eigenvalue, or by falling norm.
{% import "entry.wgsl" as entry with context %}

var<storage, read> source: array<N>;
var<storage, read_write> work: array<N>;
var<storage, read_write> info: array<u32>;
var<storage, read_write> values: array<T>;
var<storage, read_write> out: array<N>;

var<private> corner: u32;
var<private> together: u32;

// The matrices of up to 32 neighbours are interleaved, so that they load neighbouring words.
fn at(row: u32, column: u32) -> u32 { return corner + (row * params.n + column) * together; }

fn given(matrix: u32, row: u32, column: u32) -> N {
{% if is_hermitian %}
    let x = source[(matrix * params.n + max(row, column)) * params.n + min(row, column)];
    return N`from_real(real(x)) if {row == column} else conj(x) if {row < column} else x`;
{% else %}
    return source[(matrix * params.m + row) * params.n + column];
{% endif %}
}

// Says whether the pair was far from done. Rounding alone must not ask for another sweep.
fn rotate(p: u32, q: u32) -> bool {
{% if is_hermitian %}
    let first = real_N(work[at(p, p)]);
    let second = real_N(work[at(q, q)]);
    let coupling = work[at(p, q)];
{% else %}
    var first = T`0`;
    var second = T`0`;
    var coupling = N`0`;
    for (var row = 0u; row < params.m; row++) {
        let x = work[at(row, p)];
        let y = work[at(row, q)];
        first = T`first + squared_size_N(x)`;
        second = T`second + squared_size_N(y)`;
        coupling = N`coupling + conj(x) * y`;
    }
{% endif %}
    let squared = squared_size_N(coupling);
    let negligible = T`eps * eps / 4 * maximum(abs(first * second), eps * eps / 64)`;
    if T`not squared > negligible` {
        return false;
    }
    let middle = T`(second - first) * 0.5`;
    let tangent = over_real_N(coupling, T`copysign(abs(middle) + sqrt(middle * middle + squared), middle)`);
    let rise = squared_size_N(tangent);
    let secant = T`sqrt(1 + rise)`;
    let sine = over_real_N(tangent, secant);
    // 1 - cosine. A cosine that rounds to 1 would lengthen the columns a little each time.
    let versine = T`rise / (secant + 1 + rise)`;
    for (var row = 0u; row < params.height; row++) {
        let x = work[at(row, p)];
        let y = work[at(row, q)];
        let new_x = N`x - apart(conj(sine) * y + times_real(x, versine))`;
        let new_y = N`y + apart(sine * x - times_real(y, versine))`;
        work[at(row, p)] = new_x;
        work[at(row, q)] = new_y;
{% if is_hermitian %}
        if row < params.n {
            work[at(p, row)] = conj_N(new_x);
            work[at(q, row)] = conj_N(new_y);
        }
    }
    let shift = N`real(conj(tangent) * coupling)`;
    work[at(p, p)] = from_real_N(T`first - shift`);
    work[at(q, q)] = from_real_N(T`second + shift`);
    work[at(p, q)] = N`0`;
    work[at(q, p)] = N`0`;
{% else %}
    }
{% endif %}
    return T`squared > 64 * negligible`;
}

fn value_of(column: u32) -> T {
{% if is_hermitian %}
    return real_N(work[at(column, column)]);
{% else %}
    var largest = T`0`;
    for (var row = 0u; row < params.m; row++) {
        largest = maximum_T(largest, largest_part_N(work[at(row, column)]));
    }
    let twos = exponent_T(largest);
    var squares = T`0`;
    for (var row = 0u; row < params.m; row++) {
        squares = T`squares + squared_size_N(times_power_of_two(work[{at(row, column)}], {-twos}))`;
    }
    return T`times_power_of_two(sqrt(squares), twos)`;
{% endif %}
}

fn finish(matrix: u32, largest: T) {
    for (var column = 0u; column < params.n; column++) {
        let value = value_of(column);
        var place = 0u;
        for (var other = 0u; other < params.n; other++) {
            let rival = value_of(other);
            place += u32(select(T`rival {{ "<" if is_hermitian else ">" }} value`, other < column, T`same(rival, value)`));
        }
        values[matrix * params.n + place] = scaled_up_T(largest, value);
        for (var row = 0u; row < params.kept; row++) {
            out[(matrix * params.kept + row) * params.n + place] = work[at(params.height - params.kept + row, column)];
        }
    }
}

fn run(matrix: u32) {
    let lane = matrix % 32u;
    together = min(32u, params.threads - (matrix - lane));
    corner = (matrix - lane) * params.height * params.n + lane;
    var largest = T`0`;
    for (var i = 0u; i < params.m * params.n; i++) {
        largest = maximum_T(largest, largest_part_N(given(matrix, i / params.n, i % params.n)));
    }
    var is_open = params.is_first != 0u || info[matrix] != 0u;
    for (var i = 0u; i < params.is_first * params.height * params.n; i++) {
        let row = i / params.n;
        let column = i % params.n;
        let scaled = scaled_down_N(largest, given(matrix, min(row, params.m - 1u), column));
        work[at(row, column)] = N`scaled if {row < params.m} else 1 if {row == params.m + column} else 0`;
    }
    for (var sweep = 0u; sweep < params.sweeps && is_open; sweep++) {
        is_open = false;
        for (var p = 0u; p + 1u < params.n; p++) {
            for (var q = p + 1u; q < params.n; q++) {
                is_open = rotate(p, q) || is_open;
            }
        }
    }
    info[matrix] = u32(is_open || !isfinite_T(largest));
    if params.is_last != 0u {
        finish(matrix, largest);
    }
}

{{ entry.per_thread() }}
