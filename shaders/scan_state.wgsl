{# What the scans share: the `State` that they carry, how two are joined, and the buffers. #}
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

{{ accessors or "var<storage, read> states: array<State>;" }}
{% if phase == "carry" %}
var<storage, read> carries: array<State>;
{% endif %}
{{ result.declaration() if stores_words else "var<storage, read_write> out: array<State>;" }}
