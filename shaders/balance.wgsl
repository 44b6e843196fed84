// Balancing, with an invocation for each matrix: a similarity that rounds nothing, and makes the
// eigenvalues less sensitive. A permutation moves the rows and columns that show an eigenvalue to the
// ends, and powers of two then give each other row about the size of its column.
// A turn is one walk along a row and its column. `n` turns are a round, and each round has one job.
{% import "entry.wgsl" as entry with context %}

const EMPTY = -0x1000000;
// Sizes and scales are logarithms, in this many steps to a doubling, and are rounded only at the end.
// With whole doublings, small gaps would stay, and add up along a chain such as a companion matrix's.
const STEP_BITS = 6u;
const STEPS = 1i << STEP_BITS;

// The counts are of nonzero elements, off the diagonal, that lie between rows not yet moved.
struct Row { in_row: u32, in_column: u32, key: u32, place: u32, scale: i32 }

var<storage, read> source: array<N>;
var<storage, read_write> rows: array<Row>;
var<storage, read_write> out: array<N>;

var<private> first: u32;

fn element(row: u32, column: u32) -> N { return source[(first + row) * params.n + column]; }
fn links(row: u32, column: u32) -> u32 { return u32(row != column && !is_zero_N(element(row, column))); }
fn twos(row: u32) -> i32 { return (rows[first + row].scale + STEPS / 2) >> STEP_BITS; }
fn is_moved(row: u32) -> bool { return rows[first + row].key != params.n + row; }

fn size_of(row: u32, column: u32) -> i32 {
    let x = element(row, column);
    let shift = select(rows[first + column].scale - rows[first + row].scale, 2 * STEPS, row == column);
    return select(STEPS * order_T(largest_part_N(x)) + shift, EMPTY, is_zero_N(x));
}

fn count_links(own: u32) {
    var row = Row(0u, 0u, params.n + own, 0u, 0);
    for (var other = 0u; other < params.n; other++) {
        row.in_row += links(own, other);
        row.in_column += links(other, own);
    }
    rows[first + own] = row;
}

// The keys put an empty column before all that remain, and an empty row after them.
fn move_one(moved: u32) {
    var own = params.n;
    for (var other = 0u; other < params.n; other++) {
        let row = rows[first + other];
        own = select(own, other, !is_moved(other) && min(row.in_row, row.in_column) == 0u);
    }
    if own == params.n {
        return;
    }
    rows[first + own].key = select(moved, 3u * params.n - moved, rows[first + own].in_row == 0u);
    for (var other = 0u; other < params.n; other++) {
        rows[first + other].in_row -= links(other, own);
        rows[first + other].in_column -= links(own, other);
    }
}

// Four times the diagonal counts in both sizes, since to shrink the rest below that only harms the
// eigenvectors. For their sake too, a row that is nearly balanced as it comes is left alone.
fn rescale(own: u32) {
    var of_row = EMPTY;
    var of_column = EMPTY;
    var place = 0u;
    for (var other = 0u; other < params.n; other++) {
        of_row = max(of_row, size_of(own, other));
        of_column = max(of_column, size_of(other, own));
        place += u32(rows[first + other].key < rows[first + own].key);
    }
    rows[first + own].place = place;
    let scale = rows[first + own].scale;
    if !is_moved(own) && (scale != 0 || abs(of_row - of_column) > 2 * STEPS) {
        let most = STEPS * i32(params.most_twos);
        rows[first + own].scale = clamp(scale + (of_row - of_column) / 2, -most, most);
    }
}

// Below the matrix, if there is room, goes the basis that takes its eigenvectors to the source's.
fn write_row(own: u32) {
    let row = rows[first + own];
    for (var other = 0u; other < params.n; other++) {
        let at = first * params.height + rows[first + other].place;
        out[at + row.place * params.n] = rescaled_N(element(own, other), twos(other) - twos(own));
        if params.height > params.n {
            out[at + (params.n + own) * params.n] = N`rescaled(1, {twos(own)}) if {other == own} else 0`;
        }
    }
}

fn run(matrix: u32) {
    first = matrix * params.n;
    for (var turn = params.first_turn; turn < params.end_turn; turn++) {
        let own = turn % params.n;
        let job = turn / params.n;
        if job == 0u {
            count_links(own);
        } else if job == 1u {
            move_one(own);
        } else if job + 1u < params.rounds {
            rescale(own);
        } else {
            write_row(own);
        }
    }
}

{{ entry.per_thread() }}
