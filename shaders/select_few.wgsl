// The software variant of bitonic_sort.wgsl, for a few keys of many. One invocation walks a segment,
// and keeps its {{ places }} least keys in order, in registers. Most keys cost only one comparison. A key
// goes after its equals, which came earlier. A position of all ones marks an empty place.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
var<storage, read_write> new_keys: array<u32>;
var<storage, read_write> new_order: array<u32>;

fn precedes(key: u32, held: vec2<u32>) -> bool { return (key < held.x) | (held.y == 0xFFFFFFFFu); }

fn run(thread: u32) {
    let row = thread / params.segments;
    let first = (thread - row * params.segments) * params.span;
{% for n in range(places) %}
    var held{{ n }} = vec2(0xFFFFFFFFu);
{% endfor %}
    for (var column = first; column < min(params.length, first + params.span); column += {{ lanes }}u) {
        let words = source(row, column);
{% if lanes == 1 %}
        var keys = vec4(words[0]);
        var origins = vec4(words[1]);
{% else %}
        var keys = vec4(words[0], words[1], words[2], words[3]);
        var origins = vec4(words[4], words[5], words[6], words[7]);
{% endif %}
        var waiting = 0u{% for lane in range(lanes) %} | (u32(precedes(keys[{{ lane }}], held{{ places - 1 }})) << {{ lane }}u){% endfor %};
        while waiting != 0u {
            let lane = firstTrailingBit(waiting);
            let odd = (lane & 1u) == 1u;
            let low = select(vec2(keys.x, origins.x), vec2(keys.y, origins.y), odd);
            let high = select(vec2(keys.z, origins.z), vec2(keys.w, origins.w), odd);
            let pair = select(low, high, lane > 1u);
{% for n in range(places) %}
            let before{{ n }} = precedes(pair.x, held{{ n }});
{% endfor %}
{% for n in range(places - 1, 0, -1) %}
            held{{ n }} = select(select(held{{ n }}, pair, before{{ n }}), held{{ n - 1 }}, before{{ n - 1 }});
{% endfor %}
            held0 = select(held0, pair, before0);
            waiting &= waiting - 1u;
        }
    }
    for (var at = thread * params.kept; at < (thread + 1u) * params.kept; at++) {
        new_keys[at] = held0.x;
        new_order[at] = held0.y;
{% for n in range(places - 1) %}
        held{{ n }} = held{{ n + 1 }};
{% endfor %}
    }
}
{{ entry.per_thread() }}
