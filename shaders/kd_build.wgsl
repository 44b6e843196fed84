// One step in building k-d trees: see kernels/kd_tree.py. One invocation has one place, of the
// points or of `lists`, which is [dims, size]. `bounds` has the start and end of each place's cloud.
// A row of `points` is three coordinates and an index. A row of `boxes` is a node's lowest
// coordinates, its lowest index, its highest coordinates, and the axis along which it is split.
{% import "entry.wgsl" as entry with context %}
{% import "kd_shape.wgsl" as kd with context %}
{{ kd.shape() }}
var<storage, read> bounds: array<vec2<u32>>;
var<storage, read> lists: array<u32>;
{% if phase != "move" %}
var<storage, read> points: array<u32>;

fn coordinate(point: u32, axis: u32) -> f32 { return bitcast<f32>(points[4u * point + axis]); }
{% endif %}

// The node at some level that holds a place, with the places at which it starts, is split and ends.
struct Node { number: u32, start: u32, middle: u32, end: u32 }

fn node_at(tree: Tree, place: u32, level: u32) -> Node {
    let own = place - tree.first;
    let leaf = select((own - tree.longer) / tree.each, own / (tree.each + 1u), own < tree.longer * (tree.each + 1u));
    let leaves = 1u << (tree.depth - level);
    let first = leaf & ~(leaves - 1u);
    let number = (1u << level) + (leaf >> (tree.depth - level));
    return Node(number, leaf_start(tree, first), leaf_start(tree, first + leaves / 2u), leaf_start(tree, first + leaves));
}

fn tree_at(place: u32) -> Tree {
    let cloud = bounds[place];
    return tree_over(cloud.x, cloud.y);
}

{% if phase == "boxes" %}
var<storage, read_write> boxes: array<vec4<u32>>;

// What each axis's list has at a place.
fn corner(place: u32) -> vec3<f32> {
    var found = vec3(0.0);
{% for axis in range(3) %}
    if {{ axis }}u < params.dims {
        found.{{ "xyz"[axis] }} = coordinate(lists[{{ axis }}u * params.size + place], {{ axis }}u);
    }
{% endfor %}
    return found;
}

// A node's first place reads its box off the ends of its lists. The choice of axis ignores about the
// square root of the points, or a few outliers would have a flat cloud sliced into layers, all of
// which each query must search.
fn run(place: u32) {
    let tree = tree_at(place);
    let node = node_at(tree, place, min(params.level, tree.depth));
    if tree.depth < max(params.level, 1u) || place != node.start {
        return;
    }
    let low = corner(node.start);
    let high = corner(node.end - 1u);
    let ignored = (1u << (firstLeadingBit(node.end - node.start) / 2u)) / 2u;
    let inner = corner(node.end - 1u - ignored) - corner(node.start + ignored);
    let extent = select(high - low, inner, any(inner > vec3(0.0)));
    let widest = select(u32(extent.y > extent.x), 2u, extent.z > max(extent.x, extent.y));
    let row = box_row(tree, node.number);
    boxes[2u * row] = vec4(bitcast<vec3<u32>>(low), 0xFFFFFFFFu);
    boxes[2u * row + 1u] = vec4(bitcast<vec3<u32>>(high), widest);
}
{% elif phase == "sides" %}
var<storage, read> boxes: array<u32>;
var<storage, read_write> lefts: array<u32>;

// Whether the point comes before the middle one, in the list of the axis that splits its node.
fn run(thread: u32) {
    let place = thread % params.size;
    let tree = tree_at(place);
    var is_left = false;
    if params.level < tree.depth {
        let node = node_at(tree, place, params.level);
        let axis = boxes[8u * box_row(tree, node.number) + 7u];
        let point = lists[thread];
        let middle = lists[axis * params.size + node.middle];
        is_left = point < middle;
        for (var turn = 0u; turn < params.dims; turn++) {
            let compared = (axis + turn) % params.dims;
            let key = sort_key_f32(coordinate(point, compared));
            let rival = sort_key_f32(coordinate(middle, compared));
            if key != rival {
                is_left = key < rival;
                break;
            }
        }
    }
    lefts[thread] = u32(is_left);
}
{% elif phase == "move" %}
var<storage, read> lefts: array<u32>;
var<storage, read_write> new_lists: array<u32>;

fn lefts_before(at: u32) -> u32 { return select(0u, lefts[max(at, 1u) - 1u], at > 0u); }

// `lefts` has been scanned. Each side keeps its order, so no two points get the same place.
fn run(thread: u32) {
    let place = thread % params.size;
    let list = thread - place;
    let tree = tree_at(place);
    var new_place = place;
    if params.level < tree.depth {
        let node = node_at(tree, place, params.level);
        let before = lefts_before(thread);
        let earlier = before - lefts_before(list + node.start);
        new_place = select(node.middle + (place - node.start - earlier), node.start + earlier, lefts[thread] > before);
    }
    new_lists[list + new_place] = lists[thread];
}
{% else %}
var<storage, read_write> boxes: array<atomic<u32>>;
var<storage, read_write> ordered: array<vec4<u32>>;

// Stores the place's point, and carries its index towards the root. It stops at a lower one, which
// another invocation is carrying, so the result does not depend on their order.
fn run(place: u32) {
    let tree = tree_at(place);
    let point = lists[place];
    ordered[place] = vec4(points[4u * point], points[4u * point + 1u], points[4u * point + 2u], point);
    for (var node = node_at(tree, place, tree.depth).number; node > 1u; node /= 2u) {
        let lowest = atomicMin(&boxes[8u * box_row(tree, node) + 3u], point);
        if lowest < point {
            break;
        }
    }
}
{% endif %}
{{ entry.per_thread() }}
