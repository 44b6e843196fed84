{# The shape of a cloud's k-d tree, which follows from its length alone: see kernels/kd_tree.py. #}
{% macro shape() %}
// The root is node 1, and node n has the children 2n and 2n + 1. All leaves are at `depth`. Each has
// `each` neighbouring places from `first` on, and the first `longer` leaves have one more.
struct Tree { first: u32, depth: u32, each: u32, longer: u32 }

fn tree_over(first: u32, end: u32) -> Tree {
    let size = end - first;
    let depth = 32u - countLeadingZeros((max(size, 1u) - 1u) / {{ leaf }}u);
    return Tree(first, depth, size >> depth, size & ((1u << depth) - 1u));
}

fn leaf_start(tree: Tree, leaf: u32) -> u32 { return tree.first + leaf * tree.each + min(leaf, tree.longer); }

// A leaf is at least half full, so the nodes of one cloud never reach the rows of the next. A tree
// that is one leaf has no row.
fn box_row(tree: Tree, node: u32) -> u32 { return tree.first / {{ leaf // 4 }}u + node; }
{% endmacro %}
