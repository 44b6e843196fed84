// Float arithmetic, rounding and remainders.

fn add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f32(a: f32, b: f32) -> f32 { return a - b; }
fn mul_f32(a: f32, b: f32) -> f32 { return a * b; }
fn div_f32(a: f32, b: f32) -> f32 { return a / b; }

fn sqrt_f32(x: f32) -> f32 {
    return select(select(x, sqrt(x), isfinite_f32(x)), not_a_number(), lt_f32(x, 0.0));
}
fn rsqrt_f32(x: f32) -> f32 { return 1.0 / sqrt_f32(x); }

// From 2^23 up every float is whole, and SwiftShader's rounding goes through an int.
fn rounded(x: f32, result: f32) -> f32 { return select(x, copysign_f32(result, x), magnitude(x) < 0x4B000000u); }
fn floor_f32(x: f32) -> f32 { return rounded(x, floor(x)); }
fn ceil_f32(x: f32) -> f32 { return rounded(x, ceil(x)); }
fn trunc_f32(x: f32) -> f32 { return rounded(x, trunc(x)); }

// Halves go to the even neighbour; `round` does not promise that on every back end.
fn round_f32(x: f32) -> f32 {
    let size = abs_f32(x);
    let below = floor(size);
    let odd = (to_int32_f32(below) & 1) == 1;
    return rounded(x, below + f32((size > below + 0.5) | ((size == below + 0.5) & odd)));
}

// Exact: long division of the mantissas, 8 bits at a time.
fn fmod_f32(a: f32, b: f32) -> f32 {
    if !isfinite_f32(a) | isnan_f32(b) | (magnitude(b) < 0x00800000u) {
        return not_a_number();
    }
    if magnitude(a) < magnitude(b) {
        return a;
    }
    let divisor = (magnitude(b) & 0x7FFFFFu) | 0x800000u;
    var rest = ((magnitude(a) & 0x7FFFFFu) | 0x800000u) % divisor;
    for (var gap = exponent_of(a) - exponent_of(b); gap > 0; gap -= 8) {
        rest = (rest << u32(min(gap, 8))) % divisor;
    }
    return copysign_f32(times_power_of_two(f32(rest), exponent_of(b) - 24), a);
}

fn signs_differ(rest: f32, b: f32) -> bool { return !is_zero(rest) & (signbit_f32(rest) != signbit_f32(b)); }

fn remainder_f32(a: f32, b: f32) -> f32 {
    let rest = fmod_f32(a, b);
    return select(rest, rest + b, signs_differ(rest, b));
}

// A GPU multiplies by the reciprocal, so that 41 / 41 can fall just short of 1.
fn trunc_divide_f32(a: f32, b: f32) -> f32 {
    return select(trunc_f32(a / b), round_f32(a / b), is_zero(fmod_f32(a, b)));
}

// Consistent with `remainder`, where flooring the rounded quotient would not be.
fn floor_divide_f32(a: f32, b: f32) -> f32 {
    let rest = fmod_f32(a, b);
    let whole = round_f32((a - rest) / b) - f32(signs_differ(rest, b));
    return select(whole, a / b, is_zero(b));
}
