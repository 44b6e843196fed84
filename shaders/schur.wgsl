// Francis's double-shift QR iteration, with an invocation for each Hessenberg matrix. `work` holds
// the matrix, scaled to about 1, on top of its basis. Each turn is one plane rotation, and a dispatch
// takes `turns` of them and saves its place. A real matrix stays real until a block of two rows splits
// off, so its eigenvalues come out exactly real, or as exact conjugates.
{% import "entry.wgsl" as entry with context %}

// The rows from `end` on are done. A sweep over those from `low` has its bulge in the column before
// `at`, and two turns to take there. The first bulge is `x`, `y` and `z`.
struct Place { x: C, y: C, z: C, end: u32, low: u32, at: u32, turns_left: u32, age: u32 }

var<storage, read_write> work: array<C>;
var<storage, read_write> places: array<Place>;
var<storage, read_write> info: array<u32>;

var<private> corner: u32;

fn at(row: u32, column: u32) -> u32 { return corner + row * params.n + column; }
fn element(row: u32, column: u32) -> C { return work[at(row, column)]; }
fn size_at(row: u32, column: u32) -> T { return largest_part_C(element(row, column)); }

{% if number == "c128" %}
// Outside the inner loop, a product is a loop over its four terms. FXC's time grows with the square
// of the code, and it inlines every emulated operation.
fn product(a: C, b: C) -> C {
    var total = C`0`;
    for (var term = 0u; term < emulated_steps(4u); term++) {
        let own = T`real_C(a) if {term % 2u == 0u} else -imag_C(a) if {term == 1u} else imag_C(a)`;
        let other = T`real_C(b) if {term % 3u == 0u} else imag_C(b)`;
        let sum = T`(real_C(total) if {term < 2u} else imag_C(total)) + own * other`;
        total = T`complex(sum, 0) if {term < 2u} else complex(real_C(total), sum)`;
    }
    return total;
}
{% else %}
fn product(a: C, b: C) -> C { return C`a * b`; }
{% endif %}

// The start of the last block with no negligible subdiagonal. A stalled one gets a looser test.
fn split(end: u32, age: u32) -> u32 {
    let least = T`1 if {age > 12u} else eps`;
    var low = end - 1u;
    for (; low > 0u; low--) {
        if T`{size_at(low, low - 1u)} <= eps * maximum({size_at(low, low)} + {size_at(low - 1u, low - 1u)}, least)` {
            work[at(low, low - 1u)] = C`0`;
            break;
        }
    }
    return low;
}

// The similarity on rows and columns `p` and `p + 1` that takes (x, y) to (r, 0). It gives r.
fn rotate(p: u32, x: C, y: C, first_column: u32, end_row: u32) -> C {
    if is_zero_C(y) {
        return x;
    }
    let twos = exponent_T(maximum_T(largest_part_C(x), largest_part_C(y)));
    let top = times_power_of_two_C(x, -twos);
    let bottom = times_power_of_two_C(y, -twos);
    let radius = T`sqrt(squared_size_C(top) + squared_size_C(bottom))`;
    if T`radius < 0.25` {  // Both are denormal.
        return x;
    }
    let u = over_real_C(top, radius);
    let w = over_real_C(bottom, radius);
    let columns = params.n - first_column;
    for (var i = 0u; i < columns + end_row + params.height - params.n; i++) {
        let is_left = i < columns;
        let row = i - columns + select(0u, params.n - end_row, i >= columns + end_row);
        let one = select(at(row, p), at(p, first_column + i), is_left);
        let two = one + select(1u, params.n, is_left);
        let c = C`conj(u) if is_left else u`;
        let s = C`conj(w) if is_left else w`;
        let first = work[one];
        let second = work[two];
        work[one] = C`c * first + s * second`;
        work[two] = C`conj(c) * second - conj(s) * first`;
    }
    return from_real_C(times_power_of_two_T(radius, twos));
}

// The first column of (H - a)(H - d) - bc, whose roots are the eigenvalues of the last two rows.
// Every tenth sweep takes other shifts, which breaks a cycle such as a permutation's.
fn begin_sweep(end: u32, low: u32, age: u32) -> Place {
    let is_odd = age % 10u == 9u;
    let jolt = from_real_C(T`0.7 * {size_at(end - 1u, end - 2u)}`);
    let last = element(end - 1u, end - 1u);
    let d = C`last + jolt if is_odd else last`;
    let a = C`d if is_odd else {element(end - 2u, end - 2u)}`;
    let bc = product(C`-jolt if is_odd else {element(end - 2u, end - 1u)}`, element(end - 1u, end - 2u));
    let top = element(low, low);
    let under = element(low + 1u, low);
    let away = C`apart(top - a)`;
    let both = product(away, C`apart(top - d)`);
    let x = C`both - bc + {product(element(low, low + 1u), under)}`;
    let y = product(under, C`away + apart({element(low + 1u, low + 1u)} - d)`);
    return Place(x, y, product(under, element(low + 2u, low + 1u)), end, low, low, 2u, age + 1u);
}

fn take_turn(given: Place) -> Place {
    var place = given;
    var is_pair = false;
    var eigenvalue = C`0`;
    var other = C`0`;
    if place.turns_left == 0u {
        let low = split(place.end, place.age);
        if low + 1u == place.end {
            place.end = low;
            place.age = 0u;
            return place;
        }
        is_pair = low + 2u == place.end;
        if is_pair {
            // The rotation to an eigenvector of the block makes it triangular.
            let a = element(low, low);
            let d = element(low + 1u, low + 1u);
            let c = element(low + 1u, low);
            let middle = C`times_power_of_two(a - d, {-1})`;
            let root = C`sqrt({product(middle, middle)} + {product(element(low, low + 1u), c)})`;
            let is_conjugate = params.is_real != 0u && !is_zero_T(imag_C(root));
            let agreement = T`imag_C(root) if is_conjugate else real_C({product(conj_C(middle), root)})`;
            let x = C`middle + (-root if signbit_T(agreement) else root)`;
            eigenvalue = C`d + x`;
            other = C`conj(eigenvalue) if is_conjugate else a - x`;
            place = Place(x, c, c, place.end, low, low, 1u, 0u);
        } else {
            place = begin_sweep(place.end, low, place.age);
        }
    }
    let k = place.at;
    let p = k + place.turns_left - 1u;
    let is_first = k == place.low;
    let column = select(k - 1u, k, is_first);
    let x = C`(place.x if {p == k} else place.y) if is_first else {element(p, column)}`;
    let y = C`(place.y if {p == k} else place.z) if is_first else {element(p + 1u, column)}`;
    place.y = rotate(p, x, y, column, min(k + 4u, place.end));
    if is_pair || !is_first {
        work[at(p + 1u, column)] = C`0`;
    }
    if is_pair {
        work[at(p, p)] = eigenvalue;
        work[at(p + 1u, p + 1u)] = other;
        place.end = p;
    }
    place.turns_left -= 1u;
    if p == k && k + 2u < place.end {
        place.at = k + 1u;
        place.turns_left = select(1u, 2u, k + 3u < place.end);
    }
    return place;
}

fn run(matrix: u32) {
    corner = matrix * params.height * params.n;
    var place = Place(C`0`, C`0`, C`0`, params.n, 0u, 0u, 0u, 0u);
    if params.is_first == 0u {
        place = places[matrix];
    }
    for (var turn = 0u; turn < params.turns && place.end > 0u; turn++) {
        place = take_turn(place);
    }
    places[matrix] = place;
    info[matrix] = u32(place.end > 0u);
}

{{ entry.per_thread() }}
