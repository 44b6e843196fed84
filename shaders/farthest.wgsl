// One round of farthest point sampling. A team owns a chunk of one cloud. It joins the last round's
// best of every chunk of that cloud into this round's pick, brings its own points' distances to the
// picks up to date, and leaves its best for the next round. Only the team touches its chunk.
//
// A distance is kept as its bits plus 1, so that 0 can mark a point that has been picked. With
// `is_wide`, a pair's largest gap is scaled to between 1 and 2, and twice its exponent goes back onto
// the bits of the sum, so no square overflows or vanishes. With `is_double`, the points are float64.
{% import "team.wgsl" as team with context %}
{% set best = "vec4<u32>" if is_double else "vec2<u32>" %}
{% set nobody = "vec4(0u, 0xFFFFFFFFu, 0u, 0u)" if is_double else "vec2(0u, 0xFFFFFFFFu)" %}
struct Chunk { first: u32, end: u32, first_peer: u32, end_peer: u32, first_pick: u32, picks: u32 }
var<storage, read> points: array<{{ "vec2<u32>" if is_double else "f32" }}>;
var<storage, read> chunks: array<Chunk>;
var<storage, read> previous: array<{{ best }}>;
var<storage, read_write> following: array<{{ best }}>;
var<storage, read_write> distances: array<{{ "vec2<u32>" if is_double else "u32" }}>;
var<storage, read_write> picks: array<u32>;

// Of a distance and an index. The lower index wins a tie.
{% if is_double %}
// The distance's high word comes after the index.
fn farther(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> { return select(a, b, lt_u64(a.xz, b.xz) || (eq_i64(a.xz, b.xz) && b.y < a.y)); }
fn gap_of(a: u32, b: u32, axis: u32) -> vec2<u32> { return sub_f64(points[a * params.width + axis], points[b * params.width + axis]); }
{% else %}
fn farther(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, b.x > a.x || (b.x == a.x && b.y < a.y)); }
fn gap_of(a: u32, b: u32, axis: u32) -> f32 { return points[a * params.width + axis] - points[b * params.width + axis]; }
{% endif %}
{{ team.joining("farthest_of_team", best, "farther") }}

fn run(unit: u32, rank: u32, is_real: bool) {
    let chunk = chunks[unit];
    var best = {{ nobody }};
    let is_due = is_real && params.turn < chunk.picks;
    for (var peer = chunk.first_peer + rank; is_due && peer < chunk.end_peer; peer += {{ team.size }}) {
        best = farther(best, previous[peer]);
    }
    let pick = farthest_of_team(best).y;
    best = {{ nobody }};
    for (var at = chunk.first + rank; is_due && at < chunk.end; at += {{ team.size }}) {
{% if is_double %}
        var total = vec2(0u);
        for (var axis = 0u; axis < params.width; axis++) {
            let gap = gap_of(at, pick, axis);
            total = add_f64(total, mul_f64(gap, gap));
        }
        let bits = add_i64(total, vec2(1u, 0u));
        let nearest = select(select(distances[at], bits, lt_u64(bits, distances[at])), vec2(0u), at == pick);
        best = farther(best, vec4(nearest.x, at, nearest.y, 0u));
{% else %}
{% if is_wide %}
        var largest = 0u;
        for (var axis = 0u; axis < params.width; axis++) {
            largest = max(largest, magnitude(gap_of(at, pick, axis)));
        }
        let biased = largest >> 23u;
        let factor = bitcast<f32>((254u - biased) << 23u);
{% endif %}
        var total = 0.0;
        for (var axis = 0u; axis < params.width; axis++) {
{% if is_wide %}
            let gap = from_bits(bitcast<u32>(from_bits(bitcast<u32>(gap_of(at, pick, axis))) * factor));
{% else %}
            let gap = gap_of(at, pick, axis);
{% endif %}
            total += gap * gap;
        }
{% if is_wide %}
        let bits = max(bitcast<u32>(total), 0x3F800000u) - 0x3F800000u + (biased << 24u);
{% else %}
        let bits = bitcast<u32>(total);
{% endif %}
        let nearest = select(min(distances[at], bits + 1u), 0u, at == pick);
        best = farther(best, vec2(nearest, at));
{% endif %}
        distances[at] = nearest;
    }
    best = farthest_of_team(best);
    if is_due && rank == 0u {
        following[unit] = best;
        if unit == chunk.first_peer {
            picks[chunk.first_pick + params.turn] = pick;
        }
    }
}
{{ team.per_team() }}
