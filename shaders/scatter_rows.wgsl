// The deterministic scatter. One invocation owns {{ lanes }} columns of one row of `sink`, and combines
// the source rows grouped under it. Dense: an invocation per row, whose range is in `offsets`.
// Sparse: one per sorted position, of which a row's first works.
{% if tree %}
// It takes the ragged ends one by one, and the middle from the tree, so however long the segment is,
// that is under {{ 2 * fanout }} steps per level, and a few hundred at the top.
{% endif %}
{% if tree == "shared" %}
// The tree is one level, in workgroup memory. Each of the first `params.columns` workgroups builds
// it for its own columns, and owns the rows that have a whole block. The others own the rest.
{% endif %}
{% import "entry.wgsl" as entry with context %}
{% import "segment_tree.wgsl" as segment_tree with context %}
{{ entry.quads() }}
{{ accessors }}
{% if dense %}
var<storage, read> offsets: array<u32>;
{% endif %}
{% if not dense or tree == "shared" %}
var<storage, read> keys: array<u32>;
{% endif %}
{% if combine == "assign" %}
var<storage, read> order: array<u32>;
{% else %}
{{ entry.combining(lanes) }}
{{ segment_tree.leaves() }}
{% endif %}

{% if tree == "stored" %}
{{ segment_tree.access("read") }}
{% elif tree == "shared" %}
var<workgroup> blocks: array<u32, {{ words * workgroup }}>;
fn load_block(block: u32) -> array<u32, {{ words }}> { return array<u32, {{ words }}>({% for n in range(words) %}blocks[{{ n * workgroup }}u + block], {% endfor %}); }
{% endif %}

{% if tree %}
// The places of [low, high) outside its whole blocks, which are [inner_low, inner_high).
struct Ends { low: u32, inner_low: u32, inner_high: u32, count: u32 }

fn ends_of(low: u32, high: u32) -> Ends {
    let inner_low = min(high, (low + {{ fanout - 1 }}u) / {{ fanout }}u * {{ fanout }}u);
    let inner_high = max(inner_low, high / {{ fanout }}u * {{ fanout }}u);
    return Ends(low, inner_low, inner_high, (high - low) - (inner_high - inner_low));
}

fn place_in(ends: Ends, step: u32) -> u32 {
    let place = ends.low + step;
    return place + select(0u, ends.inner_high - ends.inner_low, place >= ends.inner_low);
}

fn segment_total(start: u32, end: u32, column: u32) -> array<u32, {{ words }}> {
    var total = {{ entry.identities(lanes) }};
    var ends = ends_of(start, end);
    for (var step = 0u; step < ends.count; step++) {
        total = combine_lanes(total, load_leaf(place_in(ends, step), column));
    }
{% if tree == "shared" %}
    for (var block = ends.inner_low / {{ fanout }}u; block < ends.inner_high / {{ fanout }}u; block++) {
        total = combine_lanes(total, load_block(block));
    }
{% else %}
    var level_start = 0u;
    var level_blocks = params.count / {{ fanout }}u;
    for (var level = 1u; ends.inner_low < ends.inner_high; level++) {
        let low = ends.inner_low / {{ fanout }}u;
        let high = ends.inner_high / {{ fanout }}u;
        ends = ends_of(low, high);
        if level == params.levels {
            ends = Ends(low, high, high, high - low);
        }
        for (var step = 0u; step < ends.count; step++) {
            let block = level_start + place_in(ends, step);
            total = combine_lanes(total, load_block(block * params.columns + column));
        }
        level_start += level_blocks;
        level_blocks /= {{ fanout }}u;
    }
{% endif %}
    return total;
}
{% elif combine != "assign" %}
// No segment is long. Totals of {{ fanout }} at a time round as little as a tree's would.
fn segment_total(start: u32, end: u32, column: u32) -> array<u32, {{ words }}> {
    var total = {{ entry.identities(lanes) }};
    for (var first = start; first < end; first += {{ fanout }}u) {
        total = combine_lanes(total, total_of_leaves(first, min(end, first + {{ fanout }}u), column));
    }
    return total;
}
{% endif %}

fn write_row(owner: u32, column: u32{{ ", has_tree: bool" if tree == "shared" }}) {
{% if dense %}
    let row = owner;
    let start = offsets[row];
    let end = offsets[row + 1u];
{% else %}
    let row = keys[owner];
    let start = owner;
    if row >= params.rows || (start > 0u && keys[max(start, 1u) - 1u] == row) {
        return;
    }
    // Most sparse rows have one source, so the search for the end tries the next place first.
    var end = start + 1u;
    var high = params.count;
    var probe = end;
    while end < high {
        if keys[probe] == row { end = probe + 1u; } else { high = probe; }
        probe = (end + high) / 2u;
    }
{% endif %}
{% if tree == "shared" %}
    let ends = ends_of(start, end);
    if (ends.inner_low < ends.inner_high) != has_tree {
        return;
    }
{% endif %}
    var result = {{ "sink_current" if in_place else "base" }}(row, column * {{ lanes }}u);
    if start < end {
{% if combine == "assign" %}
        let last = order[end - 1u];
        if last != 0xFFFFFFFFu {
            result = source(last, column * {{ lanes }}u);
        }
{% else %}
        result = combine_lanes(result, segment_total(start, end, column));
{% endif %}
    }
    sink(row, column * {{ lanes }}u, result);
}

{% if tree == "shared" %}
fn run(group: u32, member: u32) {
    let has_tree = group < params.columns;
    let thread = (group - params.columns) * {{ workgroup }}u + member;
    var owner = thread / params.columns;
    let column = select(thread - owner * params.columns, group, has_tree);
    var is_owner = !has_tree && thread < params.used;
    if has_tree && member < params.count / {{ fanout }}u {
        let first = member * {{ fanout }}u;
        let row = keys[first];
        if row < params.rows && row == keys[first + {{ fanout - 1 }}u] {
            let total = total_of_leaves(first, first + {{ fanout }}u, column);
{% for n in range(words) %}
            blocks[{{ n * workgroup }}u + member] = total[{{ n }}];
{% endfor %}
            // The member with a row's first whole block owns it.
            is_owner = member == 0u || keys[max(first, {{ fanout }}u) - {{ fanout }}u] != row;
{% if dense %}
            owner = row;
{% else %}
            owner = first;
            while is_owner && owner > 0u && keys[max(owner, 1u) - 1u] == row {
                owner--;
            }
{% endif %}
        }
    }
    workgroupBarrier();
    if is_owner {
        write_row(owner, column, has_tree);
    }
}
{{ entry.per_group() }}
{% else %}
fn run(thread: u32) {
    let owner = thread / params.columns;
    write_row(owner, thread - owner * params.columns);
}
{{ entry.per_thread_striped() }}
{% endif %}
