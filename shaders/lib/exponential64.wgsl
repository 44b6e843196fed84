// Exponentials and logarithms of float64. A series' small tail is summed in float64, and the rest in
// `ext`, whose 11 more bits leave a result little but its last rounding. So 10 ** 3 is exactly 1000.

// exp(x) - 1 for |x| <= 0.35.
fn expm1_near_zero_ext(x: vec4<u32>) -> vec4<u32> {
    let tail = f64`polynomial(round_ext(x),
        1/factorial(2), 1/factorial(3), 1/factorial(4), 1/factorial(5), 1/factorial(6), 1/factorial(7),
        1/factorial(8), 1/factorial(9), 1/factorial(10), 1/factorial(11), 1/factorial(12), 1/factorial(13),
        1/factorial(14))`;
    return ext`x + x * x * extend_f64(tail)`;
}

// Past 2^11 in size, x counts as that. The first part of ln 2 is short enough to multiply exactly.
fn exp_less_ext(x: vec4<u32>, less_one: bool) -> vec4<u32> {
    let bounded = select(x, vec4(0u, 0x80000000u, 0x4000000Cu, x.w), exponent_ext(x) > 11);
    let twos = nearest_int_ext(ext`bounded * (1 / ln2)`);
    let count = extend_i32(twos);
    let grown = expm1_near_zero_ext(ext`bounded - count * (2977044471 / 2**32) - count * (ln2 - 2977044471 / 2**32)`);
    let power = times_power_of_two_ext(ext`grown + 1`, twos);
    return select(power, select(ext`power - 1`, grown, twos == 0), less_one);
}
fn exp_ext(x: vec4<u32>) -> vec4<u32> { return exp_less_ext(x, false); }
fn expm1_ext(x: vec4<u32>) -> vec4<u32> { return exp_less_ext(x, true); }

// 2^(twos + rest). If `twos` has met the bound of `nearest_int_ext`, the rest no longer matters.
fn exp2_ext(twos: i32, rest: vec4<u32>) -> vec2<u32> {
    let grown = expm1_near_zero_ext(select(ext`rest * ln2`, vec4(0u), abs(twos) == 4096));
    return round_ext(times_power_of_two_ext(ext`grown + 1`, twos));
}

// The result of a function that is NaN for NaN.
fn result_for(x: vec2<u32>, result: vec4<u32>) -> vec2<u32> { return select(round_ext(result), x, isnan_f64(x)); }

// exp(x) * 2^extra.
fn scaled_exp_f64(x: vec2<u32>, extra: i32) -> vec2<u32> { return result_for(x, times_power_of_two_ext(exp_ext(extend_f64(x)), extra)); }
fn exp_f64(x: vec2<u32>) -> vec2<u32> { return scaled_exp_f64(x, 0); }
fn expm1_f64(x: vec2<u32>) -> vec2<u32> { return copysign_f64(result_for(x, expm1_ext(extend_f64(x))), x); }
fn exp2_f64(x: vec2<u32>) -> vec2<u32> {
    let twos = nearest_int_ext(extend_f64(x));
    return select(exp2_ext(twos, sub_ext(extend_f64(x), extend_i32(twos))), x, isnan_f64(x));
}

fn sigmoid_f64(x: vec2<u32>) -> vec2<u32> { return result_for(x, ext`1 / (1 + exp(extend_f64(-x)))`); }
fn cosh_f64(x: vec2<u32>) -> vec2<u32> {
    let grown = exp_ext(extend_f64(x));
    return result_for(x, times_power_of_two_ext(ext`grown + 1 / grown`, -1));
}
fn sinh_f64(x: vec2<u32>) -> vec2<u32> {
    let grown = expm1_ext(extend_f64(abs_f64(x)));
    return copysign_f64(result_for(x, times_power_of_two_ext(ext`grown + grown / (grown + 1)`, -1)), x);
}
fn tanh_f64(x: vec2<u32>) -> vec2<u32> {
    let grown = expm1_ext(times_power_of_two_ext(extend_f64(abs_f64(x)), 1));
    return copysign_f64(result_for(x, ext`grown / (grown + 2)`), x);
}

// x = (1 + gap) * 2^twos, with 1 + gap within a factor of sqrt 2 from 1.
fn twos_in_ext(x: vec4<u32>) -> i32 { return exponent_ext(x) - i32(x.y < 0xB504F334u); }
fn gap_ext(x: vec4<u32>) -> vec4<u32> { return ext`times_power_of_two(x, {-twos_in_ext(x)}) - 1`; }

// log(1 + gap) is 2 atanh(s), with s = gap / (2 + gap). This is atanh(s) / s - 1.
fn atanh_excess_ext(s: vec4<u32>) -> vec4<u32> {
    let t = ext`s * s`;
    let short = round_ext(t);
    let tail = f64`short * polynomial(short,
        1/5, 1/7, 1/9, 1/11, 1/13, 1/15, 1/17, 1/19, 1/21, 1/23, 1/25, 1/27)`;
    return ext`t * (1 / 3 + extend_f64(tail))`;
}

// The logarithm of x, or of 1 + x, to the base in which log(e) is `of_e`.
fn logarithm_f64(x: vec2<u32>, plus_one: bool, of_e: vec4<u32>) -> vec2<u32> {
    let given = extend_f64(x);
    let whole = ext`given + 1 if plus_one else given`;
    let twos = twos_in_ext(whole);
    let gap = select(gap_ext(whole), given, plus_one & (twos == 0));
    let s = times_power_of_two_ext(ext`gap / (2 + gap)`, 1);
    let excess = atanh_excess_ext(times_power_of_two_ext(s, -1));
    let result = round_ext(ext`({extend_i32(twos)} * ln2 + (s + s * excess)) * of_e`);
    let is_invalid = (whole.w != 0u) & (whole.y != 0u);
    return unless_nan(x, x, is_invalid, f64`-inf if {whole.y == 0u} else x if isinf(x) or is_zero(x) else result`);
}
fn log_f64(x: vec2<u32>) -> vec2<u32> { return logarithm_f64(x, false, ext`1`); }
fn log1p_f64(x: vec2<u32>) -> vec2<u32> { return logarithm_f64(x, true, ext`1`); }
fn log2_f64(x: vec2<u32>) -> vec2<u32> { return logarithm_f64(x, false, ext`1 / ln2`); }
fn log10_f64(x: vec2<u32>) -> vec2<u32> { return logarithm_f64(x, false, ext`1 / ln10`); }

fn logaddexp_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let larger = maximum_f64(a, b);
    return f64`larger + log1p(exp(-abs(a - b))) if isfinite(larger) else larger`;
}
fn binary_cross_entropy_f64(chance: vec2<u32>, wanted: vec2<u32>) -> vec2<u32> {
    return f64`(wanted - 1) * maximum(log1p(-chance), -100) - wanted * maximum(log(chance), -100)`;
}
fn below_largest_f64(logit: vec2<u32>, largest: vec2<u32>) -> vec2<u32> { return f64`logit - largest`; }

// The result's logarithm is in three terms. The whole number leaves the largest one first, which is
// exact, so that adding the others loses no digit of what remains.
fn pow_f64(base: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
    let size = extend_f64(abs_f64(base));
    let power = extend_f64(exponent);
    let gap = gap_ext(size);
    let s = ext`gap / (2 + gap)`;
    let first = ext`power * {extend_i32(twos_in_ext(size))}`;
    let second = ext`power * s * (2 / ln2)`;
    let third = ext`second * atanh_excess(s)`;
    let twos = nearest_int_ext(ext`first + second + third`);
    var result = exp2_ext(twos, ext`first - {extend_i32(twos)} + second + third`);
    let grows = isinf_f64(base) != signbit_f64(exponent);
    result = f64`(inf if grows else 0) if is_zero(base) or isinf(base) else result`;
    let is_whole = eq_i64(trunc_f64(exponent), exponent);
    result = f64`-result if signbit(base) and is_whole and is_odd(exponent) and abs(exponent) >= 1 else result`;
    result = unless_nan(base, exponent, f64`base < 0 and isfinite(base) and not is_whole`, result);
    return f64`1 if is_zero(exponent) or base == 1 else result`;
}

// erf(x) for |x| <= 0.5.
fn erf_near_zero_ext(x: vec2<u32>) -> vec4<u32> {
    let t = f64`x * x`;
    let tail = f64`t * polynomial(t,
        -1/3/factorial(1), 1/5/factorial(2), -1/7/factorial(3), 1/9/factorial(4), -1/11/factorial(5),
        1/13/factorial(6), -1/15/factorial(7), 1/17/factorial(8), -1/19/factorial(9), 1/21/factorial(10),
        -1/23/factorial(11), 1/25/factorial(12))`;
    return ext`extend_f64(x) * (1 + extend_f64(tail)) * 1.1283791670955125738961589`;
}

// erfc(|x|) from 0.5 on. The polynomial is a Chebyshev fit of erfc(x) exp(x * x) / t up to 27.4.
fn erfc_far_out_ext(x: vec2<u32>) -> vec4<u32> {
    let size = extend_f64(abs_f64(x));
    let t = ext`2 / (2 + size)`;
    let fit = f64`polynomial(round_ext(t - 0.4375),
        0.46998907617851965, 0.6191604927113873, 0.5278537790010498, 0.1842909239457659, -0.1344410026608065,
        -0.13523362863157073, 0.06660227545418333, 0.09248346930578746, -0.06592959164923402,
        -0.05943830829727528, 0.08200402217275872, 0.01778487807737668, -0.09300090565962847,
        0.04145849807220712, 0.07306510347875778, -0.1068243634269017, 0.0040819517397113515,
        0.136813498371183, -0.13232980009089154, -0.08926985081367123, 0.2283756930248587,
        0.008299684906285772, -0.16682609865939385)`;
    return ext`exp(-(size * size)) * t * extend_f64(fit)`;
}

fn erf_f64(x: vec2<u32>) -> vec2<u32> {
    return copysign_f64(result_for(x, ext`erf_near_zero(x) if lt_f64(abs(x), 0.5) else 1 - erfc_far_out(x)`), x);
}
fn erfc_f64(x: vec2<u32>) -> vec2<u32> {
    let far = erfc_far_out_ext(x);
    return result_for(x, ext`1 - erf_near_zero(x) if lt_f64(abs(x), 0.5) else 2 - far if signbit_f64(x) else far`);
}
