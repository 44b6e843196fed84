// Roots, exponentials and logarithms of complex numbers, with the branch cuts and special values of
// C99's annex G. A driver inlines every call, so each long real function is called only once.

// cos(angle) + i sin(angle).
fn cis_f32(angle: f32) -> vec2<u32> { return f32`complex(cos(angle), sin(angle))`; }
fn cis_f64(angle: vec2<u32>) -> vec4<u32> {
    let reduced = quarter_turns_f64(angle);
    let rest = vec4(reduced.xyz, reduced.w & 0x80000000u);
    let near = vec4(periodic_result(angle, cos_near_zero_ext(rest)), periodic_result(angle, sin_near_zero_ext(rest)));
    let odd = select(near, times_i_c128(near), (reduced.w & 1u) != 0u);
    let turned = select(odd, neg_c128(odd), (reduced.w & 2u) != 0u);
    return select(turned, conj_c128(turned), signbit_f64(angle));
}

// Half of the sum under the root has no cancellation, and gives the larger part. The other follows.
fn sqrt_C(z: C) -> C {
    let x = real_C(z);
    let y = imag_C(z);
    let twos = order_C(z) >> 1u;
    let near = rescaled_C(z, -2 * twos);
    let root = T`sqrt((abs(real_C(near)) + sqrt(squared_size_C(near))) * 0.5)`;
    let large = T`inf if isinf_C(z) else rescaled(root, twos)`;
    let small = T`abs(y) if isinf(y) or is_zero_C(z) else rescaled(abs(y), {-twos - 1}) / root`;
    return T`complex(small, copysign(large, y)) if x < 0 else complex(large, copysign(small, y))`;
}
fn rsqrt_C(z: C) -> C { return C`1 / sqrt(z)`; }

// `part * size`, or that times |size| again. A factor of 0 wins over infinity and NaN.
fn stretched_T(part: T, size: T, is_twice: bool) -> T {
    let zero = T`copysign(0, -part if signbit(size) else part)`;
    return T`zero if is_zero(part) or is_zero(size) else apart(part * size) * (abs(size) if is_twice else 1)`;
}

// The parts of `turn`, each stretched by its own size, for a function of z that grows as exp(x).
// That may overflow where a small part of it does not, so a size can be given as its root.
fn grown_C(z: C, turn: C, sizes: C, are_roots: bool) -> C {
    let re = T`stretched(real_C(turn), real_C(sizes), are_roots)`;
    let is_endless = T`isinf(real_C(z)) and isinf(real_C(sizes)) and not isfinite(imag_C(z))`;
    return T`complex(inf if is_endless else re, stretched(imag_C(turn), imag_C(sizes), are_roots))`;
}

// From this real part on, an exponential is taken as the square of its root.
fn is_steep_T(x: T) -> bool { return T`x > 40`; }
fn halved_if_steep_T(x: T) -> T { return T`x * 0.5 if is_steep(x) else x`; }

// An exponential of z, given the real one of `halved_if_steep(x)`.
fn exponential_C(z: C, turn: C, size: T) -> C {
    let x = real_C(z);
    let result = grown_C(z, turn, complex_T(size, size), is_steep_T(x));
    return select(result, not_a_number_C(), T`isfinite(x) and not isfinite(imag_C(z))`);
}
fn exp_C(z: C) -> C { return exponential_C(z, T`cis(imag_C(z))`, T`exp(halved_if_steep(real_C(z)))`); }
fn exp2_C(z: C) -> C { return exponential_C(z, T`cis(imag_C(z) * ln2)`, T`exp2(halved_if_steep(real_C(z)))`); }

// exp(x) cos(y) - 1, given that `product`. Near 0 it is expm1(x) cos(y) - (1 - cos(y)), and the last
// term is sin(y)^2 / (1 + cos(y)).
fn less_one_C(x: T, turn: C, product: T) -> T {
    let cosine = real_C(turn);
    let near = T`expm1(x) * cosine - imag_C(turn) * imag_C(turn) / (1 + cosine)`;
    return T`near if abs(x) < 1 and cosine > 0 else product - 1`;
}

fn expm1_C(z: C) -> C {
    let turn = T`cis(imag_C(z))`;
    let whole = exponential_C(z, turn, T`exp(halved_if_steep(real_C(z)))`);
    return T`complex(0 if is_zero_C(z) else less_one_C(real_C(z), turn, real_C(whole)), imag_C(whole))`;
}

// The logarithm of z, or of 1 + z, to the base e or 2.
// Scaled to about 1, the number's squared size is 1 + excess, and log1p keeps a small excess.
fn logarithm_C(z: C, plus_one: bool, is_binary: bool) -> C {
    let of_e = T`1 / ln2 if is_binary else 1`;
    let whole = T`complex(real_C(z) + 1, imag_C(z)) if plus_one else z`;
    let twos = order_C(whole) - i32(order_C(whole) > 0);
    let near = rescaled_C(whole, -twos);
    let large = largest_part_C(near);
    let is_small = T`plus_one and largest_part_C(z) < 0.5`;
    let gap = T`real_C(z) if is_small else apart(large - 1)`;
    let other = T`imag_C(z) if is_small else minimum(abs(real_C(near)), abs(imag_C(near)))`;
    let excess = T`gap * apart(gap + 2) + other * other`;
    let size = T`from_int(twos) * (1 if is_binary else ln2) + log1p(excess) * (0.5 * of_e)`;
    return T`complex(inf if isinf_C(z) else size, atan2(imag_C(near), real_C(near)) * of_e)`;
}
fn from_int_f32(count: i32) -> f32 { return f32(count); }
fn from_int_f64(count: i32) -> vec2<u32> { return to_float64_i32(count); }

fn log_C(z: C) -> C { return logarithm_C(z, false, false); }
fn log1p_C(z: C) -> C { return logarithm_C(z, true, false); }
fn log2_C(z: C) -> C { return logarithm_C(z, false, true); }
fn log10_C(z: C) -> C { return times_real_C(log_C(z), T`1 / ln10`); }

fn pow_C(base: C, exponent: C) -> C {
    let vanishes = is_zero_C(base) & T`real_C(exponent) > 0`;
    return C`1 if is_zero(exponent) else 0 if vanishes else exp(apart(exponent * apart(log(base))))`;
}

// These two take the exponential of a number whose real part is not positive, so it cannot overflow.
fn sigmoid_C(z: C) -> C {
    let is_low = T`real_C(z) < 0`;
    let low = C`z if is_low else -z`;
    let turn = T`cis(imag_C(low))`;
    let small = apart_C(exponential_C(low, turn, T`exp(real_C(low))`));
    let one_more = T`complex(-{less_one_C(real_C(low), neg_C(turn), neg_T(real_C(small)))}, imag_C(small))`;
    return C`(small if is_low else 1) / apart(one_more)`;
}

fn logaddexp_C(a: C, b: C) -> C {
    let swaps = T`real_C(a) < real_C(b)`;
    let large = select(a, b, swaps);
    let gap = C`apart((a if swaps else b) - large)`;
    let finite_gap = T`complex(0, imag_C(gap)) if real_C(a) == real_C(b) else gap`;
    return C`large + apart(log1p(apart(exp(finite_gap))))`;
}
