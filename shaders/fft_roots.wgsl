// Tables of roots of unity, whose angles are reduced exactly, in integers. An invocation works out
// one root, and stores it in each place that symmetry gives. No two invocations share a place.
//
// The table is exp(-2 pi i k / period), up to half the period. With `params.chirp_length` it is
// Bluestein's chirp instead: the roots of k squared for k below that length, then zeros, and then
// those of the negative k at the end of `params.length` places.
{% import "entry.wgsl" as entry with context %}
var<storage, read_write> out: array<N>;

// Fractions in fixed point have enough spare bits that each root is rounded only once. An error in a
// root recurs in every pass, so it would count for more than that of a butterfly.
{% set bits, terms = (64, 9) if number == "c128" else (32, 5) %}
{% if bits == 64 %}
alias Fraction = vec2<u32>;
fn times(a: Fraction, b: Fraction) -> Fraction { return multiply_high_u64(a, b); }
fn minus(a: Fraction, b: Fraction) -> Fraction { return sub_i64(a, b); }
fn angle_of(units: u32) -> Fraction {
    return add_i64(mul_i64(vec2(units, 0u), vec2(params.unit1, params.unit2)), vec2(multiply_high(units, params.unit0), 0u));
}
// Either x or, for a cosine, 1 - x.
fn as_float(x: Fraction, is_from_one: bool) -> T {
    let quarter = shift_right_u64(x, 2u);
    let whole = select(quarter, minus(vec2(0u, 0x40000000u), quarter), is_from_one);
    return round_ext(times_power_of_two_ext(extend_i64(whole), -62));
}
{% else %}
alias Fraction = u32;
fn times(a: Fraction, b: Fraction) -> Fraction { return multiply_high(a, b); }
fn minus(a: Fraction, b: Fraction) -> Fraction { return a - b; }
fn angle_of(units: u32) -> Fraction { return units * params.unit1 + multiply_high(units, params.unit0); }
fn as_float(x: Fraction, is_from_one: bool) -> T {
    return f32(i32(select(x >> 2u, 0x40000000u - (x >> 2u), is_from_one))) * T`2**-30`;
}
{% endif %}

{# Taylor's series in t: t / first! - t^2 / (first + 2)! + ... #}
{% macro series(first, factorial, left) -%}
{% set coefficient = 2**bits // factorial -%}
times(t, minus(Fraction({% for word in range(bits // 32) %}{{ coefficient // 2**(32 * word) % 2**32 }}u, {% endfor %}),
        {{ series(first + 2, factorial * (first + 1) * (first + 2), left - 1) if left > 1 else "Fraction()" }}))
{%- endmacro %}

fn root(turn: u32) -> N {
    let quarters = (4u * turn + params.period / 2u) / params.period;
    let rest = bitcast<i32>(4u * turn - quarters * params.period);
    let angle = angle_of(u32(abs(rest)));
    let t = times(angle, angle);
    let size = as_float(minus(angle, times(angle, {{ series(3, 6, terms) }})), false);
    let sine = T`-size if {rest < 0} else size`;
    let cosine = as_float({{ series(2, 2, terms) }}, true);
    let z = T`complex(-sine, -cosine) if {(quarters & 1u) != 0u} else complex(cosine, -sine)`;
    return N`-z if {(quarters & 2u) != 0u} else z`;
}

// k * k modulo the period, a bit at a time, since the square can pass 32 bits.
fn squared_turn(k: u32) -> u32 {
    var turn = 0u;
    for (var bit = 1u << firstLeadingBit(k | 1u); bit != 0u; bit >>= 1u) {
        turn = min(2u * turn, 2u * turn - params.period) + select(0u, k, (k & bit) != 0u);
        turn = min(turn, turn - params.period);
    }
    return turn;
}

fn run(k: u32) {
    let is_chirp = params.chirp_length != 0u;
    var z = N`0`;
    if !is_chirp || k < params.chirp_length {
        var turn = k;
        if is_chirp {
            turn = squared_turn(k);
        }
        z = root(turn);
    }
    if is_chirp {
        out[(params.length - k) % params.length] = z;
    } else if params.period % 2u == 0u {
        if params.period % 4u == 0u {
            out[params.period / 4u - k] = T`complex(-imag_C(z), -real_C(z))`;
            out[params.period / 4u + k] = T`complex(imag_C(z), -real_C(z))`;
        }
        out[params.period / 2u - k] = T`complex(-real_C(z), imag_C(z))`;
    }
    out[k] = z;
}
{{ entry.per_thread() }}
