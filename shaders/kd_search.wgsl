// One invocation walks its cloud's k-d tree for one query, the nearer child first, and keeps the
// {{ places }} best candidates in order, in registers. A candidate is a distance and an index, which
// breaks ties. After about `params.steps` distances it adds its task to `unfinished`, for the next
// dispatch. The order of that list varies, but each query writes only its own row of `found`.
//
// A task is three coordinates, the query's index, its cloud's start and end, and its walk, which
// starts as zeros. `found` is [queries, k], of which this fills `params.kept` columns from
// `params.column` on. kd_build.wgsl describes `points` and `boxes`.
{% import "entry.wgsl" as entry with context %}
{% import "kd_shape.wgsl" as kd with context %}
{{ entry.quads() }}
{{ kd.shape() }}
var<storage, read> points: array<Quad>;
var<storage, read> boxes: array<Quad>;
var<storage, read> tasks: array<Quad>;
var<storage, read_write> found: array<vec2<u32>>;
var<storage, read_write> unfinished: array<Quad>;
var<storage, read_write> unfinished_count: atomic<u32>;

fn precedes(a: vec2<u32>, b: vec2<u32>) -> bool { return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y)); }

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
    let query = bitcast<vec3<f32>>(asked.xyz);
    let tree = tree_over(state.x, state.y);
    let leaves = 1u << tree.depth;
    let skipped = select(0xFFFFFFFFu, asked.w, params.skips_self != 0u);
    let first = (asked.w - params.first_query) * params.k + params.column;
    var taken = vec2(0u);
    if params.column > 0u {
        taken = found[first - 1u];
    }
    // Spare registers come first and hold what nothing precedes, so the last is the one to beat.
    let spare = {{ places }}u - params.kept;
{% for n in range(places) %}
    var held{{ n }} = vec2(select(0xFFFFFFFFu, 0u, {{ n }}u < spare));
{% endfor %}
    if state.z != 0u {
{% for n in range(places) %}
        held{{ n }} = select(found[first + max({{ n }}u, spare) - spare], held{{ n }}, {{ n }}u < spare);
{% endfor %}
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
                if is_new & (point.w != skipped) & precedes(candidate, held{{ places - 1 }}) {
{% for n in range(places) %}
                    let before{{ n }} = precedes(candidate, held{{ n }});
{% endfor %}
{% for n in range(places - 1, 0, -1) %}
                    held{{ n }} = select(select(held{{ n }}, candidate, before{{ n }}), held{{ n - 1 }}, before{{ n - 1 }});
{% endfor %}
                    held0 = select(held0, candidate, before0);
                }
            }
            walk = gone_back(walk);
            steps += {{ leaf }}u;
        }
    }
{% for n in range(places) %}
    if {{ n }}u >= spare {
        found[first + {{ n }}u - spare] = held{{ n }};
    }
{% endfor %}
    if walk.node != 0u {
        let slot = atomicAdd(&unfinished_count, 1u);
        unfinished[2u * slot] = pack(asked);
        unfinished[2u * slot + 1u] = pack(vec4(state.xy, walk.node, 2u * walk.trail + walk.is_back));
    }
}
{{ entry.per_thread() }}
