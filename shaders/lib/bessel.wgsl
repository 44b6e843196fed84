// Bessel functions of the orders 0 and 1, and Airy's function, which has the orders 1/3 and 2/3.
// Near 0 they all come from one power series, and further out from one continued fraction.

// The sum of q^k / (k! (order + 1) ... (order + k)), and the same with each term weighted by `logarithm`
// less the mean of the harmonic numbers of k and of k + order, for the functions of the second kind.
fn bessel_series_T(order: T, q: T, logarithm: T, count: u32) -> array<T, 2> {
    var term = T`1`;
    var weight = T`logarithm - 0.5 * order`;
    var sums = array(term, weight);
    for (var step = 1u; step <= min(count, steps_T(20u, 38u)); step++) {
        let k = counted_T(step);
        let inverse = T`held_quotient(1, k * held(k + order))`;
        term = T`held(term * held(q * inverse))`;
        weight = T`weight - (k + 0.5 * order) * inverse`;
        sums = array(T`sums[0] + term`, T`sums[1] + term * weight`);
    }
    return sums;
}

// J and Y pi / 2 for x <= 2.5, or I and K if it `is_modified`. K0 comes with the wrong sign.
fn bessel_near_zero_T(x: T, is_order_one: bool, is_modified: bool) -> array<T, 2> {
    let half = T`0.5 * x`;
    let q = T`held(half * half)`;
    let logarithm = T`log(x) + (0.57721566490153286061 - ln2)`;
    let sums = T`bessel_series(1 if is_order_one else 0, q if is_modified else -q, logarithm, {steps_T(8u, 14u)})`;
    if is_order_one {
        return array(T`half * sums[0]`, T`half * sums[1] + (1 if is_modified else -1) / x`);
    }
    return sums;
}

// The S in K(z) = sqrt(pi / (2 z)) exp(-z) / S, by Temme's backward recurrence (1975). It takes more steps
// as the `reach` falls to 1: that is z itself, or half the size of an imaginary z.
fn bessel_divisor_core_N(order: T, z: N, reach: T) -> N {
    let count = steps_T(5u, 12u) + u32(f32(steps_T(36u, 180u)) / maximum_f32(as_single_T(reach), 1.0));
    let square = T`order * order`;
    var ratio = N`0`;
    var total = N`1`;
    for (var n = min(count, steps_T(41u, 192u)); n > 0u; n--) {
        let below = N`from_real({counted_T(2u * n)}) + z + z - ratio`;
        let above = T`from_single({(f32(n) - 0.5) * (f32(n) - 0.5)}) - square`;
        ratio = times_real_N(conj_N(below), T`above / {squared_size_N(below)}`);
        total = add_N(N`1`, times_real_N(mul_N(ratio, total), T`1 / counted(n)`));
    }
    return total;
}

// sqrt 2 exp(i (angle - pi / 4)) / divisor.
fn bessel_wave_core_C(angle: T, divisor: C) -> C {
    let sine = T`held(sin(angle))`;
    let cosine = T`held(cos(angle))`;
    let turned = C`complex_T(held(cosine + sine), held(sine - cosine)) * conj(divisor)`;
    return times_real_C(turned, T`1 / squared_size_C(divisor)`);
}

// J or Y of |x|. Past 2^56, the divisor is 1.
fn bessel_core_T(x: T, is_order_one: bool, is_second_kind: bool) -> T {
    let size = T`abs(x)`;
    if T`size <= 2.5` {
        let both = bessel_near_zero_T(size, is_order_one, false);
        return T`(-inf if is_zero(x) else both[1] * (2 / pi)) if is_second_kind else both[0]`;
    }
    let z = T`complex(0, -minimum(size, 2**56))`;
    let wave = bessel_wave_core_C(size, bessel_divisor_core_C(T`1 if is_order_one else 0`, z, T`0.5 * size`));
    let part = T`imag_C(wave) if {is_order_one != is_second_kind} else -real_C(wave) if is_order_one else real_C(wave)`;
    return T`nan if isinf(x) else part * 0.56418958354775628695 / sqrt(size)`;
}

fn made_odd_T(x: T, size: T) -> T { return T`-size if signbit(x) else size`; }
fn bessel_j0_T(x: T) -> T { return bessel_core_T(x, false, false); }
fn bessel_j1_T(x: T) -> T { return made_odd_T(x, bessel_core_T(x, true, false)); }
fn bessel_y0_T(x: T) -> T { return T`nan if x < 0 else bessel_core(x, false, true)`; }
fn bessel_y1_T(x: T) -> T { return T`nan if x < 0 else bessel_core(x, true, true)`; }
fn spherical_bessel_j0_T(x: T) -> T { return T`1 if abs(x) < eps else 0 if isinf(x) else sin(x) / x`; }

// I of |x|, times exp(-|x|) if it `is_scaled`. The power series does not cancel, so it serves until the
// asymptotic one is accurate. The exponential comes in halves, as it overflows before I does.
fn bessel_i_core_T(x: T, is_order_one: bool, is_scaled: bool) -> T {
    let size = T`abs(x)`;
    let half = T`0.5 * size`;
    let is_near = T`size < by_width(9, 19)`;
    var total = T`1`;
    if is_near {
        let sums = T`bessel_series(1 if is_order_one else 0, half * half, 0, {steps_T(20u, 38u)})`;
        total = T`half * sums[0] if is_order_one else sums[0]`;
    } else {
        for (var k = steps_T(14u, 32u); k > 0u; k--) {
            let above = f32((2u * k - 1u) * (2u * k - 1u)) - select(0.0, 4.0, is_order_one);
            total = T`1 + total * from_single(above) / (counted({8u * k}) * size)`;
        }
        total = T`total * 0.39894228040143267794 / sqrt(size)`;
    }
    if is_near == is_scaled {
        let factor = T`exp(-half if is_near else half)`;
        total = T`nan if isinf(x) else held(total * factor) * factor`;
    }
    return total;
}

fn i0_T(x: T) -> T { return bessel_i_core_T(x, false, false); }
fn i0e_T(x: T) -> T { return bessel_i_core_T(x, false, true); }
fn i1_T(x: T) -> T { return made_odd_T(x, bessel_i_core_T(x, true, false)); }
fn i1e_T(x: T) -> T { return made_odd_T(x, bessel_i_core_T(x, true, true)); }

// K, times exp(x) if it `is_scaled`.
fn bessel_k_core_T(x: T, is_order_one: bool, is_scaled: bool) -> T {
    let is_near = T`x < 1`;
    var result = T`0`;
    if is_near {
        let both = bessel_near_zero_T(x, is_order_one, true);
        result = T`both[1] if is_order_one else -both[1]`;
    } else {
        result = T`1.25331413731550025121 / (sqrt(x) * bessel_divisor_core(1 if is_order_one else 0, minimum(x, 2**56), x))`;
    }
    if is_near == is_scaled {
        result = T`result * exp(x if is_near else -x)`;
    }
    return T`inf if is_zero(x) else result if x > 0 else nan`;
}

fn k0_T(x: T) -> T { return bessel_k_core_T(x, false, false); }
fn k0e_T(x: T) -> T { return bessel_k_core_T(x, false, true); }
fn k1_T(x: T) -> T { return bessel_k_core_T(x, true, false); }
fn k1e_T(x: T) -> T { return bessel_k_core_T(x, true, true); }

// What rounding took from 2/3 size^1.5, as far as one linear step can make up for it. float64 has no wider type.
fn lost_phase_core_f32(size: f32, phase: f32) -> f32 {
    let wide = to_float64_f32(size);
    let lost = to_float32_f64(f64`wide * sqrt(wide) * (2 / 3) - {to_float64_f32(phase)}`);
    return f32`lost if abs(lost) < 2**-8 else 0`;
}
fn lost_phase_core_f64(size: vec2<u32>, phase: vec2<u32>) -> vec2<u32> { return vec2(0u); }

// Ai, or its derivative. The two constants are Ai(0) and -Ai'(0).
fn airy_core_T(x: T, is_slope: bool) -> T {
    let order = T`2 / 3 if is_slope else 1 / 3`;
    if T`x > -2.4 and x < 1.32` {
        let q = T`held(held(held(x * x) * x) * (1 / 9))`;
        let lower = T`bessel_series(-order, q, 0, {steps_T(8u, 14u)})`[0];
        let upper = T`bessel_series(order, q, 0, {steps_T(8u, 14u)})`[0];
        let even = T`0.5 * x * x * upper if is_slope else lower`;
        return T`0.35502805388781723926 * even - 0.25881940379280679841 * (lower if is_slope else x * upper)`;
    }
    let root = T`held(sqrt(abs(x)))`;
    let phase = T`held(held(abs(x) * root) * (2 / 3))`;
    let bounded = T`minimum(phase, 2**56)`;
    let z = T`complex(0, -bounded) if x < 0 else complex(bounded, 0)`;
    var divisor = bessel_divisor_core_C(order, z, T`0.5 * phase if x < 0 else phase`);
    let lost = T`lost_phase_core(abs(x), phase)`;
    if !is_zero_T(lost) {
        divisor = mul_C(divisor, T`complex(1, -lost) if x < 0 else complex(1 + lost, 0)`);
    }
    var result = T`sqrt(root) if is_slope else 1 / sqrt(root)`;
    if T`x < 0` {
        let wave = bessel_wave_core_C(phase, divisor);
        result = T`result * (imag_C(wave) if is_slope else real_C(wave)) * 0.39894228040143267794`;
    } else {
        result = T`held((-result if is_slope else result) * 0.28209479177387814347 / real_C(divisor)) * exp(-phase)`;
    }
    return T`nan if isinf(x) else 0 if isinf(phase) else result`;
}

fn airy_ai_T(x: T) -> T { return airy_core_T(x, false); }
fn airy_slope_T(x: T) -> T { return airy_core_T(x, true); }
