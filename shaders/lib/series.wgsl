// What the special functions share. Each of those is written once, for float32 and float64.

fn by_width_f32(narrow: f32, wide: f32) -> f32 { return narrow; }
fn by_width_f64(narrow: vec2<u32>, wide: vec2<u32>) -> vec2<u32> { return wide; }

// The bound of a loop, hidden so that it is not unrolled. `gpu/library.py` reads it to price the loop.
fn steps_f32(narrow: u32, wide: u32) -> u32 { return opaque(narrow); }
fn steps_f64(narrow: u32, wide: u32) -> u32 { return opaque(wide); }

// Counts and rough sizes are worked out in float32, which is far shorter than emulated float64.
fn from_single_f32(x: f32) -> f32 { return x; }
fn from_single_f64(x: f32) -> vec2<u32> { return to_float64_f32(x); }
fn as_single_f32(x: f32) -> f32 { return x; }
fn as_single_f64(x: vec2<u32>) -> f32 { return to_float32_f64(x); }
fn counted_T(count: u32) -> T { return from_single_T(f32(count)); }

// A value that fast math cannot regroup or fuse with the steps around it, and a quotient that is the
// same whether or not a driver divides by a reciprocal. They go where a later step magnifies a rounding.
fn held_f32(x: f32) -> f32 { return from_bits(bitcast<u32>(x)); }
fn held_f64(x: vec2<u32>) -> vec2<u32> { return x; }
fn held_quotient_f32(a: f32, b: f32) -> f32 { return held_f32(held_f32(a) * held_f32(1.0 / held_f32(b))); }
fn held_quotient_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return div_f64(a, b); }

// The leading half of the digits, whose products are exact.
fn leading_half_f32(x: f32) -> f32 { return from_bits(bitcast<u32>(x) & 0xFFFFF000u); }
fn leading_half_f64(x: vec2<u32>) -> vec2<u32> { return vec2(x.x & 0xF8000000u, x.y); }

// `mantissa_f32` does not take a denormal number apart.
fn at_least_normal_f32(x: f32) -> f32 { return f32`maximum(x, tiny)`; }
fn at_least_normal_f64(x: vec2<u32>) -> vec2<u32> { return x; }

// log(top / bottom), of positive finite numbers, as three terms: a multiple of ln 2, and the first term
// and the rest of the series of 2 atanh. Near 1 it keeps all the digits of `difference`, top - bottom.
fn log_ratio_terms_T(top: T, bottom: T, difference: T) -> array<T, 3> {
    let upper = T`mantissa(at_least_normal(top))`;
    let lower = T`mantissa(at_least_normal(bottom))`;
    let rough = as_single_T(upper) / as_single_T(lower);
    let extra = i32(rough > 1.41421356) - i32(rough < 0.70710678);
    let scale = T`exponent(at_least_normal(bottom))`;
    let twos = T`exponent(at_least_normal(top))` - scale + extra;
    let near = times_power_of_two_T(upper, -extra);
    let s = T`held_quotient(times_power_of_two(difference, {-scale}) if {twos == 0} else near - lower, near + lower)`;
    let square = T`s * s`;
    let rest = T`s * square * polynomial(square, 2/3, 2/5, 2/7, 2/9, 2/11, 2/13, 2/15, 2/17, 2/19, 2/21, 2/23)`;
    return array(T`held(from_single({f32(twos)}) * ln2)`, T`held(times_power_of_two(s, {1}))`, T`held(rest)`);
}
fn log_ratio_core_T(top: T, bottom: T, difference: T) -> T {
    let terms = log_ratio_terms_T(top, bottom, difference);
    return T`terms[0] + held(terms[1] + terms[2])`;
}

// sin(pi x) / (pi x) for |x| <= 1/2.
fn sinc_core_T(x: T) -> T {
    let q = T`held(held(x * x) * (pi * pi))`;
    let tail = T`q * polynomial(q,
        1/factorial(5), -1/factorial(7), 1/factorial(9), -1/factorial(11), 1/factorial(13), -1/factorial(15),
        1/factorial(17), -1/factorial(19), 1/factorial(21))`;
    return T`held(1 + held(q * held(held(tail) - 1 / 6)))`;
}

fn sinc_T(x: T) -> T {
    let whole = T`round(x)`;
    let rest = T`held(x - whole)`;
    let is_even = T`trunc(whole * 0.5) == whole * 0.5`;
    let share = T`1 if is_zero(whole) else (rest if is_even else -rest) / x`;
    return T`nan if isinf(x) else sinc_core(rest) * share`;
}

fn entr_T(x: T) -> T { return T`-inf if x < 0 else 0 if is_zero(x) else -x * log(x)`; }
