// The incomplete gamma functions, and how a gamma or beta quantile moves with its parameter.
// A gamma variable is the limit of b times a beta variable, so one continued fraction serves them all.

// From this parameter on, asymptotic forms take over from the fraction, whose length grows with it.
fn is_asymptotic_T(parameter: T) -> bool { return T`parameter >= by_width(1000, 100000)`; }

// Two terms whose sum is -log(mean^count exp(-decay) / count!). `excess` is count - mean. From a count of
// 2 on, the decay must be the mean, and the first term is the deviance, which does not cancel.
fn poisson_surprise_T(count: T, mean: T, excess: T, decay: T) -> array<T, 2> {
    let is_large = T`count >= 2`;
    let terms = T`log_ratio_terms(count if is_large else 1, mean, excess if is_large else 1 - mean)`;
    let far = T`held(count * held(terms[0] + terms[1])) - (excess if is_large else -decay)`;
    let deviance = T`held(0.5 * excess * terms[1] if is_large and is_zero(terms[0]) else far) + held(count * terms[2])`;
    let next = T`held(count + 1)`;
    let lost = T`held(count - held(next - 1)) if count < 0.5 else 0`;
    return array(T`held(deviance)`, T`held(log_gamma_core(count if is_large else next, is_large) - 0.57721566490153286 * lost)`);
}

// The f in I_u(p, q) = u^p (1 - u)^q / (p B(p, q) f), and its derivative by p or else by q. This is the even
// part of the usual fraction, as DiDonato and Morris (1992) write it, evaluated from its end.
// `qu` is q u, `gap` is p - (p + q) u, and `gap_slope` is the derivative of that.
fn beta_fraction_T(p: T, q: T, u: T, qu: T, gap: T, by_p: bool, gap_slope: T) -> array<T, 2> {
    let near_pole = f32(steps_T(24u, 100u)) / maximum_f32(as_single_T(gap), 1.0);
    let near_mean = sqrt_f32(as_single_T(T`minimum(p, q)`)) * f32(steps_T(4u, 8u)) / 4.0;
    let count = steps_T(8u, 18u) + u32(max(to_int32_f32(near_pole + near_mean), 0));
    var fraction = array(T`0`, T`0`);
    var carried = array(T`0`, T`0`);
    var later = T`0`;  // 1 / (p + 2 m + 1)
    let rate = T`2 - u`;
    for (var left = min(count, steps_T(64u, 760u)) + 1u; left > 0u; left--) {
        let is_last = left == 1u;
        let m = counted_T(left - 1u);
        let inverse = T`0 if is_last else 1 / (p + counted({2u * left - 3u}))`;
        let h = T`m * (qu - m * u) * inverse`;
        let h_slope = T`(-h if by_p else m * u) * inverse`;
        let weight = T`(1 if is_last else p + m) * later`;
        let line = T`held(gap + 1) + m * rate`;
        let weight_slope = T`(-1 if is_last else counted(left)) * later * later if by_p else 0`;
        fraction = array(T`m + h + weight * line + carried[0]`, T`h_slope + weight_slope * line + weight * gap_slope + carried[1]`);

        let raised = T`p + counted({left - 2u})`;
        let n = T`(raised * u + qu) * inverse`;
        let n_slope = T`(u - (n if by_p else 0)) * inverse`;
        let lead = T`1 if {left == 2u} else raised`;
        let above = T`held(lead * h) * n`;
        let above_slope = T`held(lead * h) * n_slope + n * (lead * h_slope + (h if {by_p & (left > 2u)} else 0))`;
        let quotient = T`above / fraction[0]`;
        carried = array(quotient, T`(above_slope - quotient * fraction[1]) / fraction[0]`);
        later = inverse;
    }
    return fraction;
}

// The fraction for the lower or the upper tail of a beta variable at x, and its derivative by a.
// `bx` is b x, and `excess` is (a + b) x - a.
fn tail_fraction_T(a: T, b: T, x: T, bx: T, excess: T, is_lower: bool) -> array<T, 2> {
    let y = T`held(1 - x)`;
    return T`beta_fraction(a if is_lower else b, b if is_lower else a, x if is_lower else y, bx if is_lower else a * y,
        -excess if is_lower else excess, is_lower, y if is_lower else -y)`;
}

// A b so large that b times a beta variable is a gamma variable.
fn gamma_limit_T() -> T { return T`2**70`; }

// The smaller tail for a large a, over exp(-deviance): Temme's uniform expansion (1979).
fn uniform_tail_core_T(a: T, deviance: T, is_lower: bool) -> T {
    let inverse = T`1 / a`;
    let size = T`minimum(sqrt((deviance + deviance) * inverse), 1)`;
    let eta = T`-size if is_lower else size`;
    let first = T`polynomial(eta, -1/3, 1/12, -2/135, 1/864, 1/2835, -139/777600, 1/25515, -571/261273600, -281/151559100)`;
    let second = T`polynomial(eta, -1/540, -1/288, 1/378, -77/77760, 1/4860) + inverse * (25 / 6048)`;
    let correction = T`(first + inverse * second) * sqrt(inverse * (0.5 / pi))`;
    return T`half_erfcx_core(sqrt(deviance)) + (-correction if is_lower else correction)`;
}

// One tail is worked out, and the other is what it leaves of 1. For a small a and x the upper one is the
// smaller, but has no quick fraction, so it comes from the lower one's alternating series.
fn incomplete_gamma_core_T(a: T, x: T, wants_lower: bool) -> T {
    let excess = T`held(x - a)`;
    let is_large = is_asymptotic_T(a);
    let is_lower = T`excess < (0 if is_large else 1)`;
    let alternates = !wants_lower & is_lower & T`a < 0.5`;
    let surprise = T`poisson_surprise(a, x, -excess, 0 if alternates else x)`;
    let exponent = T`-held(surprise[0] + (0 if is_large else surprise[1]))`;
    var tail = T`0`;
    if alternates {
        var sum = T`0`;
        for (var n = steps_T(12u, 22u); n > 0u; n--) {
            sum = T`(sum + a / (a + counted(n))) * -x / counted(n)`;
        }
        let grown = T`expm1(exponent)`;
        tail = T`-grown - held(1 + grown) * sum`;
    } else {
        if is_large {
            tail = uniform_tail_core_T(a, surprise[0], is_lower);
        } else {
            let fraction = T`tail_fraction(a, gamma_limit(), 0, x, excess, is_lower)`[0];
            tail = T`(1 if is_lower else a) / held(fraction * (1 if is_lower else gamma_limit()))`;
        }
        tail = T`minimum(tail * exp(exponent), 1)`;
        tail = T`tail if {is_lower == wants_lower} else 1 - tail`;
    }
    let is_none = T`is_zero(x) or isinf(a)`;
    let is_all = T`is_zero(a) or isinf(x)`;
    let is_invalid = T`not (a >= 0 and x >= 0) or (is_zero(a) and is_zero(x)) or (isinf(a) and isinf(x))`;
    return T`nan if is_invalid else (1 if {is_all == wants_lower} else 0) if is_none or is_all else tail`;
}
fn igamma_T(a: T, x: T) -> T { return incomplete_gamma_core_T(a, x, true); }
fn igammac_T(a: T, x: T) -> T { return incomplete_gamma_core_T(a, x, false); }

fn gamma_density_T(a: T, x: T) -> T {
    let is_lowered = T`a >= 1`;  // Otherwise a - 1 would lose the digits of a.
    let count = T`held(a - 1) if is_lowered else a`;
    let surprise = T`poisson_surprise(count, x, held(held(a - x) - (1 if is_lowered else 0)), x)`;
    let density = T`exp(-held(surprise[0] + surprise[1])) * (1 if is_lowered else a / x)`;
    let at_zero = T`inf if a < 1 else 1 if a == 1 else 0`;
    return T`nan if not (a >= 0 and x >= 0) else at_zero if is_zero(x) else 0 if isinf(a) or isinf(x) else density`;
}

// `scale` times the derivative by a of the logit of a beta quantile x. For large parameters the quantile
// keeps its deviance, to within the next term, which is taken at the median.
fn quantile_slope_core_T(a: T, b: T, x: T, bx: T, scale: T) -> T {
    let y = T`held(1 - x)`;
    let excess = T`held(held(bx) - held(a * y))`;
    let is_large = T`is_asymptotic(minimum(a, b))`;
    let is_lower = T`excess < y - x`;
    // The derivative of the tail's factor is log x + digamma(a + b) - digamma(start). The logarithms cancel.
    let shift = T`0 if is_large else 10`;
    let extra = T`1 if is_lower and not is_large else 0`;
    let start = T`held(a + extra)`;
    let logarithm = T`log_ratio_core((a + shift) * x + bx, start + shift, held(excess - extra) - shift * y)`;
    if is_large {
        let slope = T`scale / a if is_zero(excess) else scale / excess * logarithm`;
        return T`slope * (1 + (1 / 6 + 1 / (3 + 3 * (b / a))) / a)`;
    }
    let fraction = tail_fraction_T(a, b, x, bx, excess, is_lower);
    let rise = T`held(digamma_rise_core(start, a + b, held(b - extra)) + logarithm) - fraction[1] / fraction[0]`;
    return T`held(scale * rise) / held(fraction[0] * (-a if is_lower else b))`;
}

// The derivative by a of the gamma quantile x.
fn gamma_slope_T(a: T, x: T) -> T {
    let slope = T`quantile_slope_core(a, gamma_limit(), 0, x, x)`;
    return T`0 if is_zero(x) else slope if a > 0 and x > 0 and isfinite(a) and isfinite(x) else nan`;
}

// The derivative by a of the quantile x of Beta(a, total - a), over 1 - x, as in PyTorch's `_dirichlet_grad`.
// Where the total has rounded the second parameter away, that counts as the most that it can have been.
fn dirichlet_slope_T(x: T, a: T, total: T) -> T {
    let b = T`maximum(held(total - a), a * (eps / 2))`;
    let slope = T`quantile_slope_core(a, b, x, b * x, x)`;
    return T`0 if is_zero(x) else slope if a > 0 and total >= a and isfinite(total) and x > 0 and x <= 1 else nan`;
}

// Each gives its draw back. Their gradients are the two slopes.
fn gamma_draw_T(a: T, x: T) -> T { return x; }
fn dirichlet_draw_T(x: T, a: T, total: T) -> T { return x; }
