// The normal distribution's tails and quantiles, and the forms of erf behind them.

// Chebyshev fits of ((1 + 2 x) erfcx(x) - 1) / v, where v = x / (x + 4) = (u + 1) / 2, for all x >= 0.
fn erfcx_fit_core_f32(u: f32) -> f32 {
    return f32`polynomial(u,
        0.465990236, -0.745232458, 0.775991894, -0.639798571, 0.437718314, -0.250243258, 0.117596851,
        -0.0433038532, 0.0108611854, -0.000708603818, -0.000727234809, 0.000234674001)`;
}
fn erfcx_fit_core_f64(u: vec2<u32>) -> vec2<u32> {
    return f64`polynomial(u,
        0.465990237251105059, -0.745232470932230034, 0.775991775137458169, -0.639797666628085753,
        0.437719534556007586, -0.250253864558704145, 0.117593132924646271, -0.0432581018609598789,
        0.0108626338340986338, -0.000798693769001243799, -0.000716853278138567611, 0.000318339269894871332,
        -1.7094408922777933e-5, -3.17018269613819689e-5, 9.25480935059217525e-6, 2.1596697967943396e-6,
        -1.5687171577365261e-6, -7.48869732260828602e-8, 2.22528172904451091e-7, -8.85931436955936074e-9,
        -2.74384632835750692e-8, 2.34881247586403174e-9, 2.1585743237559311e-9, -2.27492678659358348e-10)`;
}

// erfcx(x) / 2 for x >= 0.
fn half_erfcx_core_T(x: T) -> T {
    let bounded = T`minimum(x, 2**60)`;
    let v = T`bounded / (bounded + 4)`;
    return T`(0.25 + 0.25 * v * erfcx_fit_core(v + v - 1)) / (x + 0.5)`;
}

// exp(factor * x * x), where the factor is a power of two. It makes up for the square's rounding.
fn gaussian_core_T(x: T, factor: T) -> T {
    let size = T`minimum(abs(x), 64)`;
    let leading = leading_half_T(size);
    let square = T`held(size * size)`;
    let lost = T`held(held(leading * leading) - square) + held(size - leading) * held(size + leading)`;
    return T`held(exp(factor * square)) * held(1 + factor * lost)`;
}

fn erfcx_T(x: T) -> T {
    var half = T`half_erfcx_core(abs(x))`;
    if T`x < 0` {
        half = T`gaussian_core(x, 1) - half`;
    }
    return T`half + half`;
}

// The chance of exceeding |x|, over the density's exponential.
fn scaled_tail_core_T(x: T) -> T { return T`half_erfcx_core(abs(x) * 0.70710678118654752440)`; }

fn ndtr_T(x: T) -> T {
    let tail = T`scaled_tail_core(x) * gaussian_core(x, -0.5)`;
    return T`tail if x < 0 else 1 - tail`;
}

fn log_ndtr_T(x: T) -> T {
    let scaled = scaled_tail_core_T(x);
    if T`x < 0` {
        return T`log(scaled) - held(0.5 * x) * x`;
    }
    return T`log1p(-(scaled * gaussian_core(x, -0.5)))`;
}

// Chebyshev fits of erfinv(y) / y, in the square of y, for |y| <= 1/2.
fn erfinv_fit_core_f32(square: f32) -> f32 {
    return f32`polynomial(square,
        0.886226915, 0.23201663, 0.127420028, 0.0888018238, 0.048639384, 0.102593282)`;
}
fn erfinv_fit_core_f64(square: vec2<u32>) -> vec2<u32> {
    return f64`polynomial(square,
        0.886226925452758058, 0.232013666534594786, 0.127556175318926101, 0.0865521280761952404,
        0.0649596705004466624, 0.0517298666684968629, 0.0428609636207059812, 0.0361896412001489267,
        0.0338226148704882455, 0.0168409692527082214, 0.063287322503954083, -0.0579943403921837743,
        0.107312709533229661)`;
}

// erfinv(y), where `tail` is 1 - |y| with all its digits. Beyond 1/2 it takes Halley's steps on the
// logarithm of erfc, from a guess that is within 0.04.
fn erfinv_core_T(y: T, tail: T) -> T {
    if T`abs(y) <= 0.5` {
        return T`y * erfinv_fit_core(y * y)`;
    }
    let wanted = T`log(tail)`;
    let root = sqrt_f32(as_single_T(T`-wanted`));
    var x = from_single_T(root - 1.0 / (2.2 + 0.45 * root));
    for (var step = 0u; step < steps_T(2u, 3u); step++) {
        let scaled = T`2 * half_erfcx_core(x)`;
        let move_by = T`(log(scaled) - held(x * x + wanted)) * scaled * 0.88622692545275801365`;
        x = T`x + move_by / (1 + move_by * (0.56418958354775628695 / scaled - x))`;
    }
    return T`nan if not tail >= 0 else copysign(inf if is_zero(tail) else x, y)`;
}

fn erfinv_T(y: T) -> T { return T`erfinv_core(y, held(1 - abs(y)))`; }
fn ndtri_T(p: T) -> T {
    let tail = T`minimum(p, held(1 - p))`;
    return T`erfinv_core(held(held(p + p) - 1), tail + tail) * 1.41421356237309504880`;
}
