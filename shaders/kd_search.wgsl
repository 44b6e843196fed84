// One invocation walks its cloud's k-d tree for one query, the nearer child first, and keeps the
// {{ places }} best candidates. After about `params.steps` distances it leaves its task for the next dispatch.
{% if compacts %}
// It adds that to `unfinished`, whose order varies, but each query writes only its own row of `found`.
{% else %}
// That has as many invocations, since a page cannot change their number, so the task stays in place.
{% endif %}
//
// A task is three coordinates, the query's index, its cloud's start and end, and its walk, which
// starts as zeros. `found` is [queries, k], of which this fills `params.kept` columns from
// `params.column` on. kd_build.wgsl describes `points` and `boxes`.
{% import "entry.wgsl" as entry with context %}
{% import "kd_shape.wgsl" as kd with context %}
{% import "nearest.wgsl" as nearest with context %}
{{ entry.quads() }}
{{ kd.shape() }}
var<storage, read> points: array<Quad>;
var<storage, read> boxes: array<Quad>;
var<storage, read_write> found: array<vec2<u32>>;
{% if compacts %}
var<storage, read> tasks: array<Quad>;
var<storage, read_write> unfinished: array<Quad>;
{% else %}
var<storage, read_write> tasks: array<Quad>;
const FINISHED = 0xFFFFFFFFu;
{% endif %}
var<storage, read_write> unfinished_count: atomic<u32>;

{{ nearest.order() }}
fn kept_apart(x: f32) -> f32 { return from_bits(bitcast<u32>(x)); }

// The squared distance as a float with nine bits of exponent. It rounds at the same steps as
// graph/tiles.py, so both rank alike.
fn squared_distance(point: vec3<f32>, query: vec3<f32>) -> u32 {
{% for c in "xyz" %}
    let gap_{{ c }} = kept_apart(point.{{ c }} - query.{{ c }});
{% endfor %}
    let biased = max(max(magnitude(gap_x), magnitude(gap_y)), magnitude(gap_z)) >> 23u;
    let factor = bitcast<f32>((254u - biased) << 23u);
{% for c in "xyz" %}
    let {{ c }} = kept_apart(gap_{{ c }} * factor);
{% endfor %}
    let total = kept_apart(kept_apart(x * x) + kept_apart(y * y)) + kept_apart(z * z);
    return (biased << 24u) + max(bitcast<u32>(total), 0x3F800000u) - 0x3F800000u;
}

// No point of the node precedes this, since rounding never reverses an order.
fn best_possible(row: u32, query: vec3<f32>) -> vec2<u32> {
    let low = unpack(boxes[2u * row]);
    let high = unpack(boxes[2u * row + 1u]);
    let nearest = min(max(query, bitcast<vec3<f32>>(low.xyz)), bitcast<vec3<f32>>(high.xyz));
    return vec2(squared_distance(nearest, query), low.w);
}

// Bit n of `trail` says that the node n levels up has its farther child left to visit. `is_back` is
// 1 if the walk has come back for that child. Node 0 is the end.
struct Walk { node: u32, trail: u32, is_back: u32 }

fn gone_back(walk: Walk) -> Walk {
    let levels = firstTrailingBit(walk.trail | 0x80000000u);
    return Walk(walk.node >> levels, (walk.trail >> levels) & ~1u, 1u);
}

fn run(thread: u32) {
    let asked = unpack(tasks[2u * thread]);
    let state = unpack(tasks[2u * thread + 1u]);
{% if not compacts %}
    if state.z == FINISHED {
        return;
    }
{% endif %}
    let query = bitcast<vec3<f32>>(asked.xyz);
    let tree = tree_over(state.x, state.y);
    let leaves = 1u << tree.depth;
    let skipped = select(0xFFFFFFFFu, asked.w, params.skips_self != 0u);
    let first = (asked.w - params.first_query) * params.k + params.column;
    var taken = vec2(0u);
    if params.column > 0u {
        taken = found[first - 1u];
    }
{{ nearest.empty() }}
    if state.z != 0u {
{{ nearest.load("found", "first") }}
    }
    var walk = Walk(max(state.z, 1u), state.w >> 1u, state.w & 1u);
    var steps = 0u;
    while walk.node != 0u && steps < params.steps {
        while walk.node != 0u && walk.node < leaves && steps < params.steps {
            let left = best_possible(box_row(tree, 2u * walk.node), query);
            let right = best_possible(box_row(tree, 2u * walk.node + 1u), query);
            let goes_right = precedes(right, left) != (walk.is_back == 1u);
            if precedes(select(left, right, goes_right), held{{ places - 1 }}) {
                let returns = walk.is_back == 0u && precedes(select(right, left, goes_right), held{{ places - 1 }});
                walk = Walk(2u * walk.node + u32(goes_right), (walk.trail | u32(returns)) << 1u, 0u);
            } else {
                walk = gone_back(walk);
            }
            steps += 2u;
        }
        if walk.node >= leaves {
            let end = leaf_start(tree, walk.node - leaves + 1u);
            for (var place = leaf_start(tree, walk.node - leaves); place < end; place++) {
                let point = unpack(points[place]);
                let candidate = vec2(squared_distance(bitcast<vec3<f32>>(point.xyz), query), point.w);
                let is_new = (params.column == 0u) | precedes(taken, candidate);
{{ nearest.offer("is_new & (point.w != skipped)") }}
            }
            walk = gone_back(walk);
            steps += {{ leaf }}u;
        }
    }
{{ nearest.store("found", "first") }}
{% if compacts %}
    if walk.node != 0u {
        let slot = atomicAdd(&unfinished_count, 1u);
        unfinished[2u * slot] = pack(asked);
        unfinished[2u * slot + 1u] = pack(vec4(state.xy, walk.node, 2u * walk.trail + walk.is_back));
    }
{% else %}
    let node = select(walk.node, FINISHED, walk.node == 0u);
    tasks[2u * thread + 1u] = pack(vec4(state.xy, node, 2u * walk.trail + walk.is_back));
    if walk.node != 0u {
        atomicStore(&unfinished_count, 1u);
    }
{% endif %}
}
{{ entry.per_thread() }}
