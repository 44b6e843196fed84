// Inverse hyperbolic functions of real numbers, and all of the trigonometry of complex ones. It has
// the branch cuts and special values of C99's annex G.

// From here on, a square swamps 1 even in float64, and the inverse functions are log(2x).
fn swamps_one_T(x: T) -> bool { return T`x > 2**28`; }

fn asinh_T(x: T) -> T {
    let size = abs_T(x);
    let excess = T`size - 1 if swamps_one(size) else size + size * size / (1 + sqrt(1 + size * size))`;
    return T`x if size < eps else copysign(log1p(excess) + (ln2 if swamps_one(size) else 0), x)`;
}

fn acosh_T(x: T) -> T {
    let gap = T`apart(x - 1)`;
    let excess = T`gap if swamps_one(x) else gap + sqrt(gap * apart(gap + 2))`;
    return T`nan if x < 1 else log1p(excess) + (ln2 if swamps_one(x) else 0)`;
}

fn atanh_T(x: T) -> T {
    let size = abs_T(x);
    return T`x if size < eps else copysign(0.5 * log1p((size + size) / (1 - size)), x)`;
}

// sinh(x) + i cosh(x), from expm1(|x|) and exp(-|x|).
fn hyperbolic_pair_T(x: T, grown: T, shrunk: T) -> C {
    let sine = T`0.5 * (grown + grown * shrunk)`;
    return T`complex(copysign(sine, x), sine + shrunk)`;
}

// sinh(z) is sinh(x) cos(y) + i cosh(x) sin(y). In cosh(z) the two real functions change places.
fn hyperbolic_C(z: C, is_sine: bool) -> C {
    let x = real_C(z);
    let is_steep = T`is_steep(abs(x))`;
    let grown = T`apart(expm1(halved_if_steep(abs(x))))`;
    let whole = T`grown + 1`;
    let root = T`apart(whole * 0.70710678118654752440)`;
    let pair = T`complex(copysign(root, x), root) if is_steep else hyperbolic_pair(x, grown, 1 / whole)`;
    return grown_C(z, T`cis(imag_C(z))`, C`pair if is_sine else swapped(pair)`, is_steep);
}
fn sinh_C(z: C) -> C { return hyperbolic_C(z, true); }
fn cosh_C(z: C) -> C { return hyperbolic_C(z, false); }
fn sin_C(z: C) -> C { return C`-times_i(sinh(times_i(z)))`; }
fn cos_C(z: C) -> C { return C`cosh(times_i(z))`; }

// (sinh(x) cosh(x) + i sin(y) cos(y)) / (sinh(x)^2 + cos(y)^2), in which nothing cancels. Far out,
// the divisor is exp(2 |x|) / 4.
fn tanh_C(z: C) -> C {
    let x = real_C(z);
    let y = imag_C(z);
    let turn = cis_T(y);
    let grown = T`apart(expm1(abs(x)))`;
    let shrunk = T`apart(1 / (grown + 1))`;
    let pair = hyperbolic_pair_T(x, grown, shrunk);
    let is_far = T`abs(x) > 20`;
    let inverse = T`4 * shrunk * shrunk if is_far else 1 / squared_size_C(complex_T(real_C(pair), real_C(turn)))`;
    let re = T`copysign(1, x) if isinf(x) or (is_far and isfinite(y)) else real_C(pair) * imag_C(pair) * inverse`;
    let im = T`copysign(0, y) if isinf(x) and not isfinite(y) else real_C(turn) * imag_C(turn) * inverse`;
    return T`complex(x if is_zero(x) else re, y if is_zero(y) else im)`;
}
fn tan_C(z: C) -> C { return C`swapped(tanh(swapped(z)))`; }

// Kahan's method. With the roots of 1 - z and 1 + z in the first quadrant, both parts are functions
// of sums of positive products. This gives the real part of asin or acos, and the size of the other.
fn arcsine_C(z: C, is_cosine: bool) -> C {
    let x = real_C(z);
    let is_huge = T`largest_part_C(z) > 2**60`;
    let near = rescaled_C(T`complex(abs(x), abs(imag_C(z)))`, select(0, -2, is_huge));
    let below = C`apart(sqrt(complex_T(1 - real_C(near), imag_C(near))))`;
    let above = C`apart(sqrt(complex_T(1 + real_C(near), imag_C(near))))`;
    let across = T`real_C(below) * real_C(above) + imag_C(below) * imag_C(above)`;
    let side = T`1 if is_zero(x) else abs(imag_C(z)) if is_huge or isinf_C(z) else across`;
    let height = T`asinh(real_C(below) * imag_C(above) + imag_C(below) * real_C(above)) + (2 * ln2 if is_huge else 0)`;
    return T`complex(atan2(side if is_cosine else x, x if is_cosine else side), inf if isinf_C(z) else height)`;
}
fn asin_C(z: C) -> C {
    let found = arcsine_C(z, false);
    return T`complex(real_C(found), copysign(imag_C(found), imag_C(z)))`;
}
fn acos_C(z: C) -> C {
    let found = arcsine_C(z, true);
    return T`complex(real_C(found), copysign(imag_C(found), -imag_C(z)))`;
}
fn acosh_C(z: C) -> C {
    let found = arcsine_C(z, true);
    return T`complex(imag_C(found), copysign(real_C(found), imag_C(z)))`;
}
fn asinh_C(z: C) -> C { return C`swapped(asin(swapped(z)))`; }

// The parts are log1p(4x / |1 - z|^2) / 4, and half the angle of (1 + z)(1 - conj z). A huge z, or a
// tiny y at the pole, is first scaled to where its square fits and the result's trend is plain.
fn atanh_C(z: C) -> C {
    let shrinks = max(order_C(z) - 60, 0);
    let lifts = select(0, max(-60 - order_T(imag_C(z)), 0), T`abs(real_C(z)) == 1`);
    let x = T`rescaled(abs(real_C(z)), {-shrinks})`;
    let y = T`rescaled(imag_C(z), {lifts - shrinks})`;
    let gap = T`apart(1 - x)`;
    let square = T`y * y`;
    let size = T`rescaled(log1p(4 * x / (gap * gap + square)), {-shrinks - 2}) + from_int(lifts) * (ln2 / 2)`;
    let angle = T`0.5 * atan2(y + y, gap * apart(1 + x) - square)`;
    let re = T`copysign(0 if isinf_C(z) or is_zero(real_C(z)) else size, real_C(z))`;
    return T`complex(re, copysign(pi / 2, y) if isinf_C(z) and not isnan(y) else angle)`;
}
fn atan_C(z: C) -> C { return C`swapped(atanh(swapped(z)))`; }
