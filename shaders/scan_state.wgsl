{# What the scans share: the `State` that they carry, how two are joined, and the buffers. #}
{% import "entry.wgsl" as entry with context %}
{% if combine == "recurrence" %}
// A run of steps y -> a * y + b. Its factor is a mantissa and an exponent, since the product of
// a chunk's factors can overflow where y never does.
struct State { mantissa: N, b: N, exponent: i32, restarts: u32 }

fn state_of(words: array<u32, {{ 2 * entry.width + 1 }}>) -> State {
    let a = bitcast<N>({{ entry.element("words", 0) }});
    return State(mantissa_N(a), bitcast<N>({{ entry.element("words", 1) }}), exponent_N(a), words[{{ 2 * entry.width }}]);
}

fn join(first: State, second: State) -> State {
    if second.restarts != 0u {
        return second;
    }
    // Before a restart, a zero `b` means that there is no such term: it must not meet an infinity.
    let absent = first.restarts == 0u && is_zero_N(first.b);
    let scaled = N`times_power_of_two(second.mantissa * first.b, second.exponent)`;
    let factor = N`first.mantissa * second.mantissa`;
    let exponent = clamp(first.exponent + second.exponent + exponent_N(factor), -0x1000000, 0x1000000);
    return State(mantissa_N(factor), N`(0 if absent else scaled) + second.b`, exponent, first.restarts);
}

fn word_of(state: State) -> {{ entry.bits }} { return bitcast<{{ entry.bits }}>(state.b); }
{% else %}
{{ entry.combining(1) }}
alias State = {{ entry.bits }};
fn state_of(words: array<u32, {{ entry.width }}>) -> State { return {{ entry.element("words", 0) }}; }
fn join(first: State, second: State) -> State { return combine(first, second); }
fn word_of(state: State) -> State { return state; }
{% endif %}

{{ accessors or "var<storage, read> states: array<State>;" }}
{% if phase == "carry" %}
var<storage, read> carries: array<State>;
{% endif %}
{{ result.declaration() if stores_words else "var<storage, read_write> out: array<State>;" }}
