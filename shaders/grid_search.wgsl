// One invocation finds the points near one query, in rising order of their indices, by merging the
// buckets of the {{ 2 ** dims }} cells around it. Cells that share a bucket advance together, so no point comes twice.
// It takes at most `params.steps` points, and leaves its progress for the next dispatch.
//
// A row of `points` or `queries` is three coordinates and an index. The points are sorted by bucket
// and then by index, and `offsets` has where each bucket starts.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
struct Progress { next: u32, end: u32, found: u32, cloud: i32 }
var<storage, read> points: array<Quad>;
var<storage, read> offsets: array<u32>;
var<storage, read> queries: array<Quad>;
var<storage, read_write> progress: array<Progress>;
var<storage, read_write> unfinished: atomic<u32>;
{% if stores %}
// Each query's pairs end at its element of `ends`. `pairs` is [2, slots], from `params.first_slot` on.
var<storage, read> ends: array<u32>;
var<storage, read_write> pairs: array<u32>;
{% else %}
var<storage, read_write> counts: array<u32>;
{% endif %}

fn point_at(at: u32, end: u32) -> vec4<u32> {
    let point = unpack(points[select(0u, at, at < end)]);
    return vec4(point.xyz, select(0xFFFFFFFFu, point.w, at < end));
}

// The first place in a bucket whose index is at least `least`.
fn first_from(start: u32, end: u32, least: u32) -> u32 {
    var low = start;
    var high = select(end, start, point_at(start, end).w >= least);
    while low < high {
        let middle = (low + high) / 2u;
        let is_before = point_at(middle, end).w < least;
        low = select(low, middle + 1u, is_before);
        high = select(middle, high, is_before);
    }
    return low;
}

fn run(thread: u32) {
    var own = progress[thread];
    let query = unpack(queries[thread]);
{% if stores %}
    let first = select(0u, ends[max(query.w, 1u) - 1u], query.w > 0u);
    let most = select(0u, ends[query.w] - first, ends[query.w] > params.first_slot && first < params.first_slot + params.slots);
{% else %}
    let most = params.most;
{% endif %}
    if own.next >= own.end || own.found >= most {
        return;
    }
    let hash_0_0 = own.cloud;
{% for axis in range(dims) %}
    let half_{{ axis }} = half_cell_f32(bitcast<i32>(params.twos), i32(params.width), bitcast<f32>(query[{{ axis }}]));
{% for n in range(2 ** (axis + 1)) %}
    let hash_{{ axis + 1 }}_{{ n }} = hash_cell_i32(hash_{{ axis }}_{{ n // 2 }}, half_{{ axis }} {{ "+" if n % 2 else "-" }} 1);
{% endfor %}
{% endfor %}
{% set cells = range(2 ** dims) %}
{% for n in cells %}
    let bucket{{ n }} = bitcast<u32>(hash_{{ dims }}_{{ n }}) & params.mask;
    let end{{ n }} = offsets[bucket{{ n }} + 1u];
    var at{{ n }} = first_from(offsets[bucket{{ n }}], end{{ n }}, own.next);
    var head{{ n }} = point_at(at{{ n }}, end{{ n }});
{% endfor %}
    for (var step = 0u; step < params.steps && own.next < own.end && own.found < most; step++) {
        var point = head0;
        var place = vec2(at0, end0);
{% for n in cells[1:] %}
        place = select(place, vec2(at{{ n }}, end{{ n }}), head{{ n }}.w < point.w);
        point = select(point, head{{ n }}, head{{ n }}.w < point.w);
{% endfor %}
        let following = point_at(place.x + 1u, place.y);
{% for n in cells %}
        at{{ n }} += u32(head{{ n }}.w == point.w);
        head{{ n }} = select(head{{ n }}, following, head{{ n }}.w == point.w);
{% endfor %}
        own.next = min(point.w, own.end - 1u) + 1u;
        let difference = bitcast<vec3<f32>>(point.xyz) - bitcast<vec3<f32>>(query.xyz);
        let gap = vec3({% for c in "xyz" %}from_bits(bitcast<u32>(difference.{{ c }})), {% endfor %}) * bitcast<f32>(params.scale);
        let is_near = magnitude(gap.x * gap.x + gap.y * gap.y + gap.z * gap.z) < params.limit;
        if is_near && point.w < own.end && (point.w != query.w || params.skips_self == 0u) {
{% if stores %}
            let slot = first + own.found - params.first_slot;
            if slot < params.slots {
                pairs[slot] = query.w;
                pairs[params.slots + slot] = point.w;
            }
{% endif %}
            own.found++;
        }
    }
    progress[thread] = own;
{% if not stores %}
    counts[query.w] = own.found;
{% endif %}
    if own.next < own.end && own.found < most {
        atomicStore(&unfinished, 1u);
    }
}
{{ entry.per_thread() }}
