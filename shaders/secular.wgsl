// One level of Cuppen's divide and conquer, for symmetric tridiagonal matrices with entries below 1.
// Each block of `size` rows is two solved halves plus a term of rank one. In the halves' eigenvectors
// that is diag(poles) + rho * weights * weights', whose eigenvalues are the roots of the secular
// function 1 / rho + sum(weight^2 / (pole - x)). Its eigenvectors go to `mixes`.
// A stage has an invocation for each row, except that one invocation deflates a whole block.
{% import "entry.wgsl" as entry with context %}

const NONE = 0xFFFFFFFFu;
const DONE = 0u;
const OPEN = 1u;
const NEW = 2u;

// A root is an `offset` from the nearer of its two poles, so its distance from each is accurate.
struct Entry {
    pole: T, weight: T, exact_weight: T,
    offset: T, low: T, high: T,
    cosine: T, sine: T, partner: u32,
    row: u32, next: u32, origin: u32, place: u32, search: u32,
}

var<storage, read> couplings: array<T>;
var<storage, read> half_values: array<T>;
var<storage, read> half_vectors: array<T>;
var<storage, read_write> entries: array<Entry>;
var<storage, read_write> values: array<T>;
var<storage, read_write> mixes: array<T>;
var<storage, read_write> info: array<u32>;

fn coupling_of(first: u32) -> T { return couplings[first + params.size / 2u - 1u]; }

// The weights are the last row of the first half's vectors, and the first row of the second's.
fn sort_poles(first: u32, own: u32) {
    let pole = half_values[own];
    var place = first;
    for (var other = first; other < first + params.size; other++) {
        place += u32(select(T`half_values[other] < pole`, other < own, T`same(half_values[other], pole)`));
    }
    let span = params.size / 2u;
    let is_second = own - first >= span;
    let row = own / span * params.rows + select(params.rows - 1u, 0u, is_second);
    let edge = half_vectors[row * span + own % span];
    let weight = T`-edge if is_second and signbit({coupling_of(first)}) else edge`;
    let zero = T`0`;
    entries[place] = Entry(pole, weight, zero, zero, zero, zero, zero, zero, NONE, own, NONE, place, 0u, NEW);
}

// A pole is an eigenvalue already if its weight is negligible, or once a rotation has given its weight
// to a pole that is nearly equal. Such a pole gets the weight 0, and the others are linked by `next`.
fn deflate(first: u32) {
    let rho = abs_T(coupling_of(first));
    var last = NONE;
    var before = NONE;
    for (var own = first; own < first + params.size; own++) {
        let weight = entries[own].weight;
        if T`not rho * abs(weight) > eps / 2` {
            entries[own].weight = T`0`;
            continue;
        }
        if last != NONE {
            let other = entries[last].weight;
            let joint = T`sqrt(weight * weight + other * other)`;
            let cosine = T`weight / joint`;
            let sine = T`other / joint`;
            let below = entries[last].pole;
            let lean = T`(entries[own].pole - below) * sine`;
            if T`abs(lean * cosine) <= eps / 2` {
                let shift = T`lean * sine`;
                entries[last].pole = T`below + shift`;
                entries[last].weight = T`0`;
                entries[last].cosine = cosine;
                entries[last].sine = sine;
                entries[last].partner = own;
                entries[own].pole = T`maximum(entries[own].pole - shift, below)`;
                entries[own].weight = joint;
            } else {
                before = last;
            }
        }
        if before != NONE {
            entries[before].next = own;
        }
        last = own;
    }
}

fn distance_to(pole: T, origin: u32, offset: T) -> T { return T`apart(pole - entries[origin].pole) - offset`; }

// Each step fits the function and its slope with two poles and a constant, and takes that model's
// root. It bisects if that lies outside the bracket.
fn find_root(first: u32, own: u32) {
    if is_zero_T(entries[own].weight) || entries[own].search == DONE {
        return;
    }
    let rho = abs_T(coupling_of(first));
    let inverse = T`1 / rho`;
    let next = entries[own].next;
    // The squares of the weights add up to 2, so the last root is within 2 rho of its pole.
    let gap = T`6 * rho if {next == NONE} else entries[{min(next, first + params.size - 1u)}].pole - entries[own].pole`;
    var search = entries[own].search;
    var origin = entries[own].origin;
    var offset = T`gap * 0.5 if {search == NEW} else entries[own].offset`;
    var low = entries[own].low;
    var high = entries[own].high;
    for (var turn = 0u; turn < params.turns && search != DONE; turn++) {
        // The poles below and those above are summed apart, each from the far end.
        var below = T`0`;
        var slope_below = T`0`;
        var above = T`0`;
        var slope_above = T`0`;
        for (var n = first; n < first + params.size; n++) {
            let other = select(first + params.size + own - n, n, n <= own);
            let weight = entries[other].weight;
            let ratio = T`weight / (1 if is_zero(weight) else {distance_to(entries[other].pole, origin, offset)})`;
            above = T`above + weight * ratio`;
            slope_above = T`slope_above + ratio * ratio`;
            if n == own {
                below = above;
                slope_below = slope_above;
                above = T`0`;
                slope_above = T`0`;
            }
        }
        let value = T`inverse + below + above`;
        let is_short = T`value < 0`;
        if search == NEW && is_short && next != NONE {
            origin = next;
            offset = T`-offset`;
        }
        low = T`offset if is_short else low`;
        high = T`high if is_short else offset`;

        let is_lower = origin == own;
        let near = abs_T(offset);
        let far = T`gap - near`;
        let near_pull = T`near * (slope_below if is_lower else slope_above)`;
        let far_pull = T`far * (slope_above if is_lower else slope_below)`;
        let level = T`(value if is_lower else -value) + near_pull - far_pull`;
        let near_mass = T`near * near_pull`;
        let far_mass = T`far * far_pull`;
        let rest = T`level * gap + far_mass`;
        let middle = T`rest + near_mass`;
        let spread = T`sqrt(squared_size(rest - near_mass) + 4 * near_mass * far_mass)`;
        let is_positive = T`middle > 0`;
        let reach = T`(2 * near_mass * gap if is_positive else middle - spread) / (middle + spread if is_positive else 2 * level)`;
        let guess = T`reach if is_lower else -reach`;

        let is_done = T`abs(value) <= 4 * eps * (inverse + above - below) or high - low <= 2 * eps * near`;
        let is_trusted = T`low < guess and guess < high and (not is_done or abs(reach - near) < near * 0.25)`;
        offset = T`guess if is_trusted else offset if is_done else (low + high) * 0.5`;
        search = select(OPEN, DONE, is_done);
    }
    entries[own].search = search;
    entries[own].origin = origin;
    entries[own].offset = offset;
    entries[own].low = low;
    entries[own].high = high;
}

fn root_of(own: u32) -> T { return T`entries[entries[own].origin].pole + entries[own].offset`; }

// Gu and Eisenstat's weights, for which the computed roots are exact. They make the vectors orthogonal.
fn sort_roots(first: u32, own: u32) {
    let pole = entries[own].pole;
    let root = root_of(own);
    var place = first;
    var product = T`1`;
    for (var other = first; other < first + params.size; other++) {
        let rival = root_of(other);
        place += u32(select(T`rival < root`, other < own, T`same(rival, root)`));
        let away = distance_to(pole, entries[other].origin, entries[other].offset);
        let ratio = T`away / (1 if {other == own} else pole - entries[other].pole)`;
        product = T`product if is_zero(entries[other].weight) else product * ratio`;
    }
    let weight = entries[own].weight;
    entries[own].exact_weight = T`0 if is_zero(weight) else copysign(sqrt(abs(product)), weight)`;
    entries[own].place = place - first;
    values[place] = root;
    if !is_zero_T(weight) && entries[own].search != DONE {
        info[own / params.leaf] = 1u;
    }
}

fn write_vector(first: u32, own: u32) {
    let column = entries[own].place;
    let is_deflated = is_zero_T(entries[own].weight);
    var squares = T`0`;
    for (var other = first; other < first + params.size; other++) {
        let weight = entries[other].exact_weight;
        let ratio = T`weight / {distance_to(entries[other].pole, entries[own].origin, entries[own].offset)}`;
        let element = T`1 if is_deflated and {(other == own)} else 0 if is_deflated or is_zero(weight) else ratio`;
        mixes[entries[other].row * params.size + column] = element;
        squares = T`squares + element * element`;
    }
    // Undo the deflation's rotations, from the last to the first.
    let norm = sqrt_T(squares);
    for (var n = 1u; n <= params.size; n++) {
        let other = first + params.size - n;
        let at = entries[other].row * params.size + column;
        var x = T`mixes[at] / norm`;
        if entries[other].partner != NONE {
            let beside = entries[entries[other].partner].row * params.size + column;
            let y = mixes[beside];
            mixes[beside] = T`entries[other].cosine * y - entries[other].sine * x`;
            x = T`entries[other].cosine * x + entries[other].sine * y`;
        }
        mixes[at] = x;
    }
}

fn run(thread: u32) {
{% if stage == "deflate" %}
    deflate(thread * params.size);
{% else %}
    {{ stage }}(thread - thread % params.size, thread);
{% endif %}
}

{{ entry.per_thread() }}
