// Exponentials and logarithms, from series. WGSL lets the built-in ones be far less accurate, and
// drivers use that freedom: they lose small inputs, NaN and infinity, each in its own way.

// exp(x) - 1 for |x| <= 0.35.
fn expm1_near_zero(x: f32) -> f32 {
    let tail = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x * (1.0 / 40320.0)));
    return x + x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * tail)));
}

// x - twos * ln 2. The first of the two parts multiplies exactly, and `min` stops drivers from joining them.
fn less_twos(x: f32, twos: f32) -> f32 { return min(x - twos * 0.693359375, 1.0) + twos * 0.00021219444005; }

// exp(x) * 2^extra.
fn scaled_exp(x: f32, extra: i32) -> f32 {
    let bounded = select(copysign_f32(128.0, x), x, magnitude(x) < 0x43000000u);
    let twos = floor(bounded * 1.4426950409 + 0.5);
    let rest = less_twos(bounded, twos);
    return select(times_power_of_two(1.0 + expm1_near_zero(rest), i32(twos) + extra), x, isnan_f32(x));
}

fn exp_f32(x: f32) -> f32 { return scaled_exp(x, 0); }
fn exp2_f32(x: f32) -> f32 {
    let whole = round_f32(minimum_f32(maximum_f32(x, -256.0), 256.0));
    return scaled_exp((x - whole) * 0.69314718056, to_int32_f32(whole));
}
fn expm1_f32(x: f32) -> f32 { return select(exp_f32(x) - 1.0, expm1_near_zero(x), lt_f32(abs_f32(x), 0.35)); }

// log(1 + x) for -0.3 < x < 0.42, as 2 atanh(x / (2 + x)).
fn log1p_near_zero(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let t = s * s;
    return x - s * (x - 2.0 * t * (1.0 / 3.0 + t * (1.0 / 5.0 + t * (1.0 / 7.0 + t * (1.0 / 9.0)))));
}

// The logarithm to the base in which log(2) is `of_two` and log(e) is `of_e`.
fn logarithm(x: f32, of_two: f32, of_e: f32) -> f32 {
    let denormal = magnitude(x) < 0x00800000u;
    let normal = select(x, f32(magnitude(x)), denormal);
    let low = mantissa_of(normal) < 0.70710678;
    let twos = exponent_of(normal) - i32(low) - select(0, 149, denormal);
    let result = f32(twos) * of_two + of_e * log1p_near_zero(mantissa_of(normal) * select(1.0, 2.0, low) - 1.0);
    let unsigned = select(select(x, result, isfinite_f32(x)), -infinity(), is_zero(x));
    return select(unsigned, not_a_number(), lt_f32(x, 0.0));
}

fn log_f32(x: f32) -> f32 { return logarithm(x, 0.69314718056, 1.0); }
fn log2_f32(x: f32) -> f32 { return logarithm(x, 1.0, 1.4426950409); }
fn log10_f32(x: f32) -> f32 { return logarithm(x, 0.30102999566, 0.43429448190); }
fn log1p_f32(x: f32) -> f32 { return select(log_f32(1.0 + x), log1p_near_zero(x), lt_f32(-0.29, x) & lt_f32(x, 0.41)); }

fn logaddexp_f32(a: f32, b: f32) -> f32 {
    let larger = maximum_f32(a, b);
    return select(larger, larger + log1p_f32(exp_f32(neg_f32(abs_f32(a - b)))), isfinite_f32(larger));
}

// The terms are hidden, or fast math would gather those with `wanted`, which then cancel.
fn binary_cross_entropy_f32(chance: f32, wanted: f32) -> f32 {
    let if_false = from_bits(bitcast<u32>(wanted - 1.0)) * maximum_f32(log1p_f32(neg_f32(chance)), -100.0);
    let if_true = wanted * maximum_f32(log_f32(chance), -100.0);
    return from_bits(bitcast<u32>(if_false)) - from_bits(bitcast<u32>(if_true));
}

// How far a logit lies below the largest. Large logits would swamp whatever is subtracted next, if a
// compiler regrouped the two.
fn below_largest_f32(logit: f32, largest: f32) -> f32 { return from_bits(bitcast<u32>(logit - largest)); }

// `exp_f32(logit - largest)`, in fewer steps because it cannot overflow.
fn softmax_weight(logit: f32, largest: f32) -> f32 {
    let x = below_largest_f32(logit, largest);
    let bounded = select(-88.0, x, magnitude(x) < 0x42B00000u);
    let twos = floor(bounded * 1.4426950409 + 0.5);
    let power = bitcast<f32>(u32(i32(twos) + 127) << 23u);
    return select((1.0 + expm1_near_zero(less_twos(bounded, twos))) * power, x, isnan_f32(x));
}

fn sigmoid_f32(x: f32) -> f32 {
    let small = exp_f32(neg_f32(abs_f32(x)));
    return select(1.0, small, signbit_f32(x)) / (1.0 + small);
}

fn tanh_f32(x: f32) -> f32 {
    let grown = expm1_f32(2.0 * minimum_f32(abs_f32(x), 10.0));
    return copysign_f32(grown / (grown + 2.0), x);
}

fn cosh_f32(x: f32) -> f32 { return scaled_exp(x, -1) + scaled_exp(neg_f32(x), -1); }

fn sinh_f32(x: f32) -> f32 {
    let size = abs_f32(x);
    let grown = expm1_f32(minimum_f32(size, 10.0));
    return copysign_f32(select(scaled_exp(size, -1), 0.5 * (grown + grown / (grown + 1.0)), le_f32(size, 10.0)), x);
}

fn squared(x: f32) -> f32 { return x * x; }

// x to the power of the low three bits of `count`.
fn small_power(x: f32, count: u32) -> f32 {
    let low = select(1.0, x, (count & 1u) != 0u) * select(1.0, x * x, (count & 2u) != 0u);
    return low * select(1.0, squared(x * x), (count & 4u) != 0u);
}

fn pow_f32(base: f32, exponent: f32) -> f32 {
    let size = abs_f32(base);
    let whole = eq_f32(trunc_f32(exponent), exponent);
    let count = u32(to_int32_f32(abs_f32(exponent)));
    // Small whole exponents multiply, so that 3 ** 2 is exactly 9.
    let eighth = squared(squared(squared(size)));
    let product = small_power(size, count) * small_power(eighth, count >> 3u);
    let repeated = select(product, 1.0 / product, signbit_f32(exponent));
    var result = select(exp2_f32(exponent * log2_f32(size)), repeated, whole & (count < 64u));
    result = select(result, 1.0, eq_f32(size, 1.0) & (!isnan_f32(exponent) | !signbit_f32(base)));
    let odd = whole & (count < 0x1000000u) & ((count & 1u) == 1u);
    result = select(result, neg_f32(result), odd & signbit_f32(base));
    return select(result, not_a_number(), lt_f32(base, 0.0) & isfinite_f32(base) & !whole);
}

// erf(x) for |x| <= 0.9.
fn erf_near_zero(x: f32) -> f32 {
    let t = x * x;
    let tail = 1.0 / 9360.0 - t * (1.0 / 75600.0 - t * (1.0 / 685440.0 - t * (1.0 / 6894720.0)));
    let series = 1.0 / 3.0 - t * (0.1 - t * (1.0 / 42.0 - t * (1.0 / 216.0 - t * (1.0 / 1320.0 - t * tail))));
    return 1.1283791671 * x * (1.0 - t * series);
}

// erfc(x) for x >= 0.9. The polynomial is a least-squares fit of erfc(x) exp(x * x) / t up to 10.2.
fn erfc_far_out(x: f32) -> f32 {
    let t = 2.0 / (2.0 + x);
    let u = t - 0.4;
    let tail = -0.10767217 + u * (-0.14635229 + u * (0.03536366 + u * 0.0923243));
    return exp_f32(neg_f32(x * x)) * t * (0.44750288 + u * (0.58037602 + u * (0.50605735 + u * (0.20247291 + u * tail))));
}

fn erf_f32(x: f32) -> f32 {
    return select(copysign_f32(1.0 - erfc_far_out(abs_f32(x)), x), erf_near_zero(x), lt_f32(abs_f32(x), 0.9));
}

fn erfc_f32(x: f32) -> f32 {
    let far = erfc_far_out(abs_f32(x));
    return select(select(far, 2.0 - far, signbit_f32(x)), 1.0 - erf_near_zero(x), lt_f32(abs_f32(x), 0.9));
}
