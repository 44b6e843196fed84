// Measures queries against all the points of their clouds: see kernels/exhaustive_search.py. A row
// of `points` or `queries` is some fours of coordinates, and `clouds` has the start and
// end of each query's points. `progress` is [queries, shares].
//
// In the phases "nearest", "count" and "store", one invocation has one share of one query's cloud.
// It measures a bounded number of points, and leaves its progress for the next dispatch. In
// "merge" and "total", one invocation joins a query's shares, of which there are at most 512.
{% import "entry.wgsl" as entry with context %}
{% import "nearest.wgsl" as nearest with context %}
struct Progress { seen: u32, found: u32 }

{% if phase == "merge" %}
{{ nearest.order() }}
var<storage, read> best: array<vec2<u32>>;
var<storage, read_write> found: array<vec2<u32>>;

fn run(query: u32) {
{{ nearest.empty() }}
    let length = params.shares * params.kept;
    for (var place = 0u; place < length; place++) {
        let candidate = best[query * length + place];
{{ nearest.offer("true") }}
    }
{{ nearest.store("found", "query * params.k + params.column") }}
}
{% elif phase == "total" %}
var<storage, read_write> progress: array<Progress>;
var<storage, read_write> counts: array<u32>;

// Each share is made ready to store its pairs, after those of the shares before it.
fn run(query: u32) {
    var total = 0u;
    for (var unit = query * params.shares; unit < (query + 1u) * params.shares; unit++) {
        let own = progress[unit].found;
        progress[unit] = Progress(0u, total);
        total = min(total + own, params.most);
    }
    counts[query] = total;
}
{% else %}
{{ entry.quads() }}
var<storage, read> points: array<Quad>;
var<storage, read> queries: array<Quad>;
var<storage, read> clouds: array<vec2<u32>>;
var<storage, read_write> progress: array<Progress>;
var<storage, read_write> unfinished: atomic<u32>;
{% if phase == "nearest" %}
{{ nearest.order() }}
// `best` is [queries, shares, kept], for the columns of `found` from `params.column` on.
var<storage, read> is_wide: u32;
var<storage, read> found: array<vec2<u32>>;
var<storage, read_write> best: array<vec2<u32>>;
{% elif phase == "store" %}
// Each query's pairs end at its element of `ends`. `pairs` is [2, slots].
var<storage, read> ends: array<u32>;
var<storage, read_write> pairs: array<u32>;
{% endif %}

fn kept_apart(x: vec4<f32>) -> vec4<f32> {
    return vec4({% for c in "xyzw" %}from_bits(bitcast<u32>(x.{{ c }})), {% endfor %});
}

fn gaps_at(point: u32, query: u32, quad: u32) -> vec4<f32> {
    let a = unpack(points[point * params.quads + quad]);
    let b = unpack(queries[query * params.quads + quad]);
    return kept_apart(bitcast<vec4<f32>>(a) - bitcast<vec4<f32>>(b));
}

// The bits of the sum of the scaled gaps' squares.
fn squares(point: u32, query: u32, factor: f32) -> u32 {
    var totals = vec4(0.0);
    for (var quad = 0u; quad < params.quads; quad++) {
        let gaps = kept_apart(gaps_at(point, query, quad) * factor);
        totals += kept_apart(gaps * gaps);
    }
    let halves = kept_apart(totals + totals.yxwz);
    return magnitude(halves.x + halves.z);
}

{% if phase == "nearest" %}
// graph/scaling.py describes the wide form.
fn squared_distance(point: u32, query: u32, quads_to_scale: u32) -> u32 {
    var largest = vec4(0u);
    for (var quad = 0u; quad < quads_to_scale; quad++) {
        largest = max(largest, bitcast<vec4<u32>>(gaps_at(point, query, quad)) & vec4(0x7FFFFFFFu));
    }
    let biased = max(max(largest.x, largest.y), max(largest.z, largest.w)) >> 23u;
    let bits = squares(point, query, select(bitcast<f32>((254u - biased) << 23u), 1.0, quads_to_scale == 0u));
    return select((biased << 24u) + max(bits, 0x3F800000u) - 0x3F800000u, bits, quads_to_scale == 0u);
}
{% endif %}

// Neighbouring invocations have neighbouring queries, so they load the same points.
fn run(thread: u32) {
    let query = thread % params.count;
    let share = thread / params.count;
    let unit = query * params.shares + share;
    let cloud = clouds[query];
    let each = (max(cloud.y, cloud.x) - cloud.x + params.shares - 1u) / params.shares;
    let start = cloud.x + share * each;
    let end = min(start + each, cloud.y);
    let skipped = select(0xFFFFFFFFu, query, params.skips_self != 0u);
    var own = progress[unit];
    let stop = min(end, start + own.seen + params.steps);
{% if phase == "nearest" %}
    if own.seen > 0u && start + own.seen >= end {
        return;
    }
    var taken = vec2(0u);
    if params.column > 0u {
        taken = found[query * params.k + params.column - 1u];
    }
{{ nearest.empty() }}
    if own.seen > 0u {
{{ nearest.load("best", "unit * params.kept") }}
    }
    let quads_to_scale = select(0u, params.quads, is_wide != 0u);
    for (; start + own.seen < stop; own.seen++) {
        let point = start + own.seen;
        let candidate = vec2(squared_distance(point, query, quads_to_scale), point);
        let is_new = (params.column == 0u) | precedes(taken, candidate);
{{ nearest.offer("is_new & (point != skipped)") }}
    }
{{ nearest.store("best", "unit * params.kept") }}
    let has_room = true;
{% else %}
{% if phase == "store" %}
    let first = select(0u, ends[max(query, 1u) - 1u], query > 0u);
    let most = ends[query] - first;
{% else %}
    let most = params.most;
{% endif %}
    for (; start + own.seen < stop && own.found < most; own.seen++) {
        let point = start + own.seen;
        if (squares(point, query, bitcast<f32>(params.scale)) < params.limit) & (point != skipped) {
{% if phase == "store" %}
            pairs[first + own.found] = query;
            pairs[params.slots + first + own.found] = point;
{% endif %}
            own.found++;
        }
    }
    let has_room = own.found < most;
{% endif %}
    progress[unit] = own;
    if start + own.seen < end && has_room {
        atomicStore(&unfinished, 1u);
    }
}
{% endif %}
{{ entry.per_thread() }}
