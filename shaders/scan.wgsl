// One level of an inclusive scan over [outer, length, inner]. One invocation walks a chunk of
// {{ chunk }} elements. Phase "totals" stores its total in [outer, chunks, inner]. Phase "carry" stores
// every prefix, starting from the scanned totals; "single" needs none. No invocation waits on another.
{% import "entry.wgsl" as entry with context %}
{% if combine == "recurrence" %}
// A run of steps y -> a * y + b. Its factor is a mantissa and an exponent, since the product of
// a chunk's factors can overflow where y never does.
struct State { mantissa: f32, exponent: i32, b: f32, restarts: u32 }

fn state_of(words: array<u32, 3>) -> State {
    let a = bitcast<f32>(words[0]);
    return State(mantissa_of(a), exponent_of(a), bitcast<f32>(words[1]), words[2]);
}

fn join(first: State, second: State) -> State {
    if second.restarts != 0u {
        return second;
    }
    // Before a restart, a zero `b` means that there is no such term: it must not meet an infinity.
    let absent = first.restarts == 0u && is_zero(first.b);
    let scaled = times_power_of_two(second.mantissa * first.b, second.exponent);
    let factor = first.mantissa * second.mantissa;
    let exponent = clamp(first.exponent + second.exponent + exponent_of(factor), -0x1000000, 0x1000000);
    return State(mantissa_of(factor), exponent, select(scaled, 0.0, absent) + second.b, first.restarts);
}

fn word_of(state: State) -> u32 { return bitcast<u32>(state.b); }
{% else %}
{{ entry.combining(1) }}
{% if type == "i64" %}
alias State = vec2<u32>;
fn state_of(words: array<u32, 2>) -> State { return vec2(words[0], words[1]); }
{% else %}
alias State = u32;
fn state_of(words: array<u32, 1>) -> State { return words[0]; }
{% endif %}
fn join(first: State, second: State) -> State { return combine(first, second); }
fn word_of(state: State) -> State { return state; }
{% endif %}

{% set stores_words = accessors and phase != "totals" %}
{{ accessors or "var<storage, read> states: array<State>;" }}
{% if phase == "carry" %}
var<storage, read> carries: array<State>;
{% endif %}
{{ result.declaration() if stores_words else "var<storage, read_write> out: array<State>;" }}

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
{% if checked and stores_words %}
            // Here `state` is a result, and not just a chunk's total, which may wrap harmlessly.
            if add_overflows_i32(bitcast<i32>(state), bitcast<i32>(next)) {
                atomicStore(&wt_overflow, 1u);
            }
{% endif %}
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
