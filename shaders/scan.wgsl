// One level of an inclusive scan over [outer, length, inner]. One invocation walks a chunk of
// {{ chunk }} elements. Phase "totals" stores its total in [outer, chunks, inner]. Phase "carry" stores
// every prefix, starting from the scanned totals; "single" needs none. No invocation waits on another.
{% import "entry.wgsl" as entry with context %}
{% set stores_words = accessors and phase != "totals" %}
{% include "scan_state.wgsl" %}

fn run(thread: u32) {
    let line = thread / params.inner;
    let inner = thread - line * params.inner;
    let outer = line / params.chunks;
    let first = (line - outer * params.chunks) * {{ chunk }}u;
    let end = min(params.length, first + {{ chunk }}u);
    var state = State();
{% if phase == "carry" %}
    if first > 0u {
        state = carries[thread - params.inner];
    }
{% endif %}
    for (var at = first; at < end; at++) {
        let position = (outer * params.length + at) * params.inner + inner;
        let next = {{ "state_of(source(outer, at, inner))" if accessors else "states[position]" }};
        if at == {{ "0u" if phase == "carry" else "first" }} {
            state = next;
        } else {
            state = join(state, next);
        }
{% if phase != "totals" %}
        {{ result.store("position", "word_of(state)") if stores_words else "out[position] = state;" }}
{% endif %}
    }
{% if phase == "totals" %}
    out[thread] = state;
{% endif %}
}
{{ entry.per_thread() }}
