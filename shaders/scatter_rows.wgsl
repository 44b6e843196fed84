// The deterministic scatter. One invocation owns {{ lanes }} columns of one row of `sink`, and combines
// the source rows grouped under it: the ragged ends one by one, and the middle from the tree. That
// is under {{ 2 * fanout }} steps per level, however long the segment is. Dense: an invocation per
// row, whose range is in `offsets`. Sparse: one per sorted position, of which a row's first works.
{% import "entry.wgsl" as entry with context %}
{% import "segment_tree.wgsl" as segment_tree with context %}
{{ entry.quads() }}
{{ accessors }}
var<storage, read> {{ "offsets" if dense else "keys" }}: array<u32>;
{% if combine == "assign" %}
var<storage, read> order: array<u32>;
{% else %}
{{ entry.combining(lanes) }}
{{ segment_tree.access("read") }}
{{ segment_tree.leaves() }}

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
    var level_start = 0u;
    var level_blocks = params.count / {{ fanout }}u;
    while ends.inner_low < ends.inner_high {
        ends = ends_of(ends.inner_low / {{ fanout }}u, ends.inner_high / {{ fanout }}u);
        for (var step = 0u; step < ends.count; step++) {
            let block = level_start + place_in(ends, step);
            total = combine_lanes(total, load_block(block * params.columns + column));
        }
        level_start += level_blocks;
        level_blocks /= {{ fanout }}u;
    }
    return total;
}
{% endif %}

fn run(thread: u32) {
    let owner = thread / params.columns;
    let column = thread - owner * params.columns;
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
{{ entry.per_thread_striped() }}
