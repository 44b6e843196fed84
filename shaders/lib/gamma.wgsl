// The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function.

// Chebyshev fits of lgamma(2 + t) / t for |t| <= 1/2.
fn log_gamma_fit_core_f32(t: f32) -> f32 {
    return f32`polynomial(t,
        0.422784343, 0.32246703, -0.0673532657, 0.0205812394, -0.00736642185, 0.00288196556, -0.00131256238,
        0.000563159199)`;
}
fn log_gamma_fit_core_f64(t: vec2<u32>) -> vec2<u32> {
    return f64`polynomial(t,
        0.422784335098467136, 0.32246703342411322, -0.0673523010531956387, 0.0205808084277833798,
        -0.0073855510289355447, 0.00289051033086590093, -0.00119275390099830869, 0.000509669519652667278,
        -0.000223154977462927232, 9.94576169215713313e-5, -4.49237275642476526e-5, 2.05060197017476186e-5,
        -9.45628851510171917e-6, 4.38285453838466677e-6, -1.97431068884210674e-6, 9.24285222516227674e-7,
        -5.8112777689212462e-7, 2.74753900519096639e-7)`;
}

// What Stirling's formula leaves of lgamma(x), for x >= 2. The polynomial is a Chebyshev fit of x times that.
fn stirling_error_core_T(x: T) -> T {
    let inverse = T`1 / x`;
    return T`inverse * polynomial(4 * inverse - 1,
        0.083162688415060372, -0.000335605405617955, -0.000156894016133921, 1.0052308410091e-5,
        1.557628110652e-6, -4.34639479607e-7, 1.5223858494e-8, 1.6914475378e-8, -4.964254318e-9, 2.40107237e-10,
        3.19662386e-10, -1.38413767e-10, 2.1843205e-11, 8.549781e-12, -6.437089e-12, 7.11474e-13, 3.66178e-13)`;
}

// lgamma(x) for x > -1/2: below 10 by the recurrence from the fit, and then by Stirling's formula.
// With `is_rest`, for x >= 2, it gives what lgamma(x + 1) has beyond x log x - x.
fn log_gamma_core_T(x: T, is_rest: bool) -> T {
    let is_large = T`is_rest or not x < 10`;
    let whole = select(u32(clamp(T`to_int32(round(x))`, 0, 10)), 2u, is_large);
    let t = T`held(x - counted(whole))`;
    var product = T`x if is_large else 1`;
    for (var k = min(whole, 2u); k < min(max(whole, 2u), steps_T(10u, 10u)); k++) {
        product = T`product * (t + counted(k))`;
    }
    let logarithm = T`held(log(abs(product)))`;
    if is_large {
        return T`held((0.5 if is_rest else x - 0.5) * held(logarithm - (-1 if is_rest else 1))) + held(0.41893853320467274178 + stirling_error_core(x))`;
    }
    return T`t * log_gamma_fit_core(t) + (-logarithm if {whole < 2u} else logarithm)`;
}

fn lgamma_T(x: T) -> T {
    let reflects = T`x <= -0.5`;
    var result = T`log_gamma_core(-x if reflects else x, false)`;
    if reflects {
        let rest = T`held(x - round(x))`;
        result = T`inf if is_zero(rest) else -log(abs(x * rest * sinc_core(rest))) - result`;
    }
    return T`inf if isinf(x) else x if isnan(x) else result`;
}

// What log x - digamma(x) has beyond 1 / (2 x), for x >= 10.
fn digamma_series_core_T(x: T) -> T {
    let square = T`1 / (x * x)`;
    return T`square * polynomial(square, 1/12, -1/120, 1/252, -1/240, 1/132, -691/32760, 1/12)`;
}

// digamma(end) - digamma(start), less log((end + 10) / (start + 10)). The terms of the recurrence are
// taken in pairs, which have the factor `rise`, end - start, so that they do not cancel.
fn digamma_rise_core_T(start: T, end: T, rise: T) -> T {
    var total = T`digamma_series_core(start + 10) - digamma_series_core(end + 10)`;
    for (var step = 0u; step < steps_T(11u, 11u); step++) {
        let k = counted_T(10u - step);
        total = T`held(total + times_power_of_two(held_quotient(held_quotient(rise, end + k), start + k), {-i32(step == 0u)}))`;
    }
    return total;
}

// It is measured from the positive root, whose leading digits come off first.
fn digamma_T(x: T) -> T {
    let z = T`held(1 - x) if x < 0 else abs(x)`;
    let root = T`1.4616321449683623412626595`;
    let rise = T`held(held(z - 187/128) - (1.4616321449683623412626595 - 187/128))`;
    var result = T`held(digamma_rise_core(root, z, rise) + held(log_ratio_core(z + 10, root + 10, rise)))`;
    if T`x < 0` {
        let rest = T`held(x - round(x))`;
        let other = T`held(0.5 - abs(rest))`;
        result = T`nan if is_zero(rest) else result - held_quotient(held(pi * other) * sinc_core(other), rest * sinc_core(rest))`;
    }
    return T`copysign(inf, -x) if is_zero(x) else result if isfinite(x) else x if x > 0 else nan`;
}

// Bernoulli's number of index 2 j, over (2 j)!.
fn bernoulli_share_T(j: u32) -> T {
    var share = T`43867 / 798 / factorial(18)`;
    switch j {
        case 1u: { share = T`1 / 6 / factorial(2)`; }
        case 2u: { share = T`-1 / 30 / factorial(4)`; }
        case 3u: { share = T`1 / 42 / factorial(6)`; }
        case 4u: { share = T`-1 / 30 / factorial(8)`; }
        case 5u: { share = T`5 / 66 / factorial(10)`; }
        case 6u: { share = T`-691 / 2730 / factorial(12)`; }
        case 7u: { share = T`7 / 6 / factorial(14)`; }
        case 8u: { share = T`-3617 / 510 / factorial(16)`; }
        default: {}
    }
    return share;
}

// zeta(s, q) / q^(1 - s) by the formula of Euler and Maclaurin. Past s = 1000 that power is 0.
fn zeta_tail_core_T(s: T, q: T) -> T {
    let bounded = T`minimum(s, 1000)`;
    let inverse = T`1 / q`;
    var total = T`0`;
    for (var j = steps_T(5u, 9u); j > 0u; j--) {
        let factors = T`(bounded + counted({2u * j - 2u})) * (bounded + counted({2u * j - 3u}) if {j > 1u} else 1)`;
        total = T`(total + bernoulli_share(j)) * factors * inverse * inverse`;
    }
    return T`1 / held(s - 1) + (0.5 * inverse + total)`;
}

// zeta(s, q) * 2^twos for q > 0. For a whole s, the bases' exponents stay out of the powers, which
// could otherwise leave the range where the result does not.
fn zeta_sum_core_T(s: T, q: T, twos: i32) -> T {
    let whole = select(0, to_int32_T(s), T`s == trunc(s) and s < 128`);
    var total = T`0`;
    for (var step = 0u; step < steps_T(6u, 11u); step++) {
        let is_tail = step == 0u;
        let base = T`held(q + counted({steps_T(5u, 10u) - step}))`;
        let shift = select(0, exponent_T(base), whole != 0);
        var term = T`pow(times_power_of_two(base, {-shift}), held((1 if is_tail else 0) - s))`;
        if is_tail {
            term = T`term * zeta_tail_core(s, base)`;
        }
        total = T`total + times_power_of_two(term, {twos - shift * (whole - i32(is_tail))})`;
    }
    return total;
}

// The same for any q. Below 0, it takes the sums from the two terms that are nearest to the pole, less
// the sum that goes on beyond q.
fn scaled_zeta_core_T(s: T, q: T, twos: i32) -> T {
    let reflects = T`q < 0`;
    let is_even = T`trunc(s * 0.5) == s * 0.5`;
    let above = T`held(q - floor(q))`;
    var total = T`0`;
    for (var part = 0u; part < select(1u, steps_T(3u, 3u), reflects); part++) {
        let start = T`(above if reflects else q) if {part == 0u} else held((ceil(q) if {part == 1u} else 1) - q)`;
        let sum = zeta_sum_core_T(s, start, twos);
        total = T`held(total + (sum if {(part == 0u) | (is_even == (part == 1u))} else -sum))`;
        // The first two sums may both overflow, with opposite signs.
        total = T`0 if {part == 1u} and not is_even and above == 0.5 else total`;
        total = T`(inf if above < 0.5 else -inf) if isnan(total) else total`;
    }
    let is_pole = T`q <= 0 and q == floor(q)`;
    let is_invalid = T`not s >= 1 or isnan(q) or (reflects and not is_pole and s != trunc(s))`;
    return T`inf if s == 1 else nan if is_invalid else inf if is_pole else total`;
}
fn zeta_T(s: T, q: T) -> T { return scaled_zeta_core_T(s, q, 0); }

// For an order from 1 to 126. Its factorial is kept as a mantissa and a power of two.
fn polygamma_T(order: i32, x: T) -> T {
    let count = (u32(order) - 1u) % 126u + 1u;
    var product = T`1`;
    for (var k = 1u; k <= min(count, steps_T(126u, 126u)); k++) {
        product = T`product * from_single({f32(k) / 32.0})`;
    }
    let twos = exponent_T(product) - 1;
    let size = T`times_power_of_two(product, {-twos}) * scaled_zeta_core(counted({count + 1u}), x, {twos + 5 * i32(count)})`;
    return T`size if {count % 2u == 1u} else -size`;
}
