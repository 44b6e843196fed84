// IEEE 754's float64 as a pair of words, the low one first. It is all integer arithmetic, so every
// driver gives the same bits, and none can flush a denormal or fold a NaN away.

fn infinity_f64() -> vec2<u32> { return vec2(0u, 0x7FF00000u); }
fn not_a_number_f64() -> vec2<u32> { return vec2(0u, 0x7FF80000u); }
// A loop of so many steps is not unrolled, which would make the driver compile each step.
fn emulated_steps(count: u32) -> u32 { return opaque(count); }

fn abs_f64(x: vec2<u32>) -> vec2<u32> { return vec2(x.x, x.y & 0x7FFFFFFFu); }
fn neg_f64(x: vec2<u32>) -> vec2<u32> { return vec2(x.x, x.y ^ 0x80000000u); }
fn copysign_f64(x: vec2<u32>, y: vec2<u32>) -> vec2<u32> { return abs_f64(x) | vec2(0u, y.y & 0x80000000u); }
fn signbit_f64(x: vec2<u32>) -> bool { return x.y >= 0x80000000u; }
fn is_zero_f64(x: vec2<u32>) -> bool { return (x.x | (x.y << 1u)) == 0u; }
fn isnan_f64(x: vec2<u32>) -> bool { return (abs_f64(x).y | min(x.x, 1u)) > 0x7FF00000u; }
fn isinf_f64(x: vec2<u32>) -> bool { return eq_i64(abs_f64(x), infinity_f64()); }
fn isfinite_f64(x: vec2<u32>) -> bool { return abs_f64(x).y < 0x7FF00000u; }

// An int64 in the same order as the float, with both zeros equal and NaN above everything.
fn sort_key_f64(x: vec2<u32>) -> vec2<u32> {
    return select(negated_if(abs_f64(x), signbit_f64(x)), vec2(0xFFFFFFFFu, 0x7FFFFFFFu), isnan_f64(x));
}
fn same_f64(a: vec2<u32>, b: vec2<u32>) -> bool { return eq_i64(sort_key_f64(a), sort_key_f64(b)); }
fn eq_f64(a: vec2<u32>, b: vec2<u32>) -> bool { return (eq_i64(a, b) | is_zero_f64(a | b)) & !isnan_f64(b); }
fn ne_f64(a: vec2<u32>, b: vec2<u32>) -> bool { return !eq_f64(a, b); }
fn lt_f64(a: vec2<u32>, b: vec2<u32>) -> bool { return lt_i64(sort_key_f64(a), sort_key_f64(b)) & !isnan_f64(b); }
fn le_f64(a: vec2<u32>, b: vec2<u32>) -> bool { return le_i64(sort_key_f64(a), sort_key_f64(b)) & !isnan_f64(b); }
fn maximum_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, lt_i64(sort_key_f64(a), sort_key_f64(b))); }
fn minimum_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return f64`b if b < a or isnan(b) else a`; }
fn relu_f64(x: vec2<u32>) -> vec2<u32> { return f64`0 if signbit(x) and not isnan(x) else x`; }
fn sign_f64(x: vec2<u32>) -> vec2<u32> { return f64`0 if is_zero(x) or isnan(x) else copysign(1, x)`; }

// x = mantissa * 2^exponent, with the mantissa's size in [0.5, 1). Other values keep exponent 0.
fn exponent_f64(x: vec2<u32>) -> i32 { return select(0, exponent_ext(extend_f64(x)), isfinite_f64(x) & !is_zero_f64(x)); }
fn times_power_of_two_f64(x: vec2<u32>, twos: i32) -> vec2<u32> {
    return select(x, round_ext(times_power_of_two_ext(extend_f64(x), clamp(twos, -4096, 4096))), isfinite_f64(x));
}

// The NaN among two operands, or else a new one if the operation `is_invalid`, or else its result.
fn unless_nan(a: vec2<u32>, b: vec2<u32>, is_invalid: bool, result: vec2<u32>) -> vec2<u32> {
    let given = select(select(vec2(0u), b, isnan_f64(b)), a, isnan_f64(a));
    return select(result, given | not_a_number_f64(), is_invalid | (given.y != 0u));
}

// Most of a kernel's code is sums and products, so these two take a shorter way than through `ext`.
// With the operands in order of size, only the larger can decide that the result is not finite.
fn unless_larger_decides(large: vec2<u32>, is_invalid: bool, size: vec2<u32>) -> vec2<u32> {
    return select(size, large | vec2(0u, select(0u, 0x80000u, is_invalid | isnan_f64(large))), large.y >= 0x7FF00000u);
}

fn add_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let swaps = lt_u64(abs_f64(a), abs_f64(b));
    let large = select(abs_f64(a), abs_f64(b), swaps);
    let small = select(abs_f64(b), abs_f64(a), swaps);
    let field = exponent_field(large);
    let aligned = shifted_right_sticky(significand(small, 10u), field - exponent_field(small));
    let sum = add_i64(significand(large, 10u), negated_if(aligned, signbit_f64(a ^ b)));
    let zeros = min(leading_zeros(sum), field);
    let cancels = !to_bool_i64(sum);
    let size = packed(shifted_left(sum, zeros), select(field - zeros, 0u, cancels));
    return unless_larger_decides(large, cancels, size) | vec2(0u, select(select(a.y, b.y, swaps), a.y & b.y, cancels) & 0x80000000u);
}
fn sub_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return add_f64(a, neg_f64(b)); }

// If the larger is a denormal too, the product is 0, so only the smaller has to be normalised.
fn mul_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let swaps = lt_u64(abs_f64(a), abs_f64(b));
    let large = select(abs_f64(a), abs_f64(b), swaps);
    let small = select(abs_f64(b), abs_f64(a), swaps);
    let zeros = leading_zeros(significand(small, 11u));
    let first = significand(large, 11u);
    let second = shifted_left(significand(small, 11u), zeros);
    let high = multiply_high_u64(first, second);
    let is_short = high.y < 0x80000000u;
    let mantissa = select(high, add_i64(high, high), is_short) | vec2(u32(to_bool_i64(mul_i64(first, second))), 0u);
    let below = i32(exponent_field(large) + exponent_field(small)) - i32(zeros) - 1023 - i32(is_short);
    let size = packed_at(mantissa, select(below, 0, zeros == 64u));
    return unless_larger_decides(large, zeros == 64u, size) | vec2(0u, (a.y ^ b.y) & 0x80000000u);
}

fn div_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let is_infinite = f64`isinf(a) or is_zero(b)`;
    let vanishes = f64`is_zero(a) or isinf(b)`;
    let quotient = round_ext(div_ext(extend_f64(a), extend_f64(f64`1 if is_zero(b) else b`)));
    return unless_nan(a, b, is_infinite & vanishes, f64`copysign(inf if is_infinite else 0 if vanishes else quotient, {a ^ b})`);
}

fn sqrt_f64(x: vec2<u32>) -> vec2<u32> {
    let is_own_root = f64`is_zero(x) or not isfinite(x)`;
    let root = round_ext(sqrt_ext(extend_f64(f64`1 if is_own_root else x`)));
    return unless_nan(x, x, f64`x < 0`, select(root, x, is_own_root));
}
fn rsqrt_f64(x: vec2<u32>) -> vec2<u32> { return f64`1 / sqrt(x)`; }

// The bits that stand for less than 1, in a number of at least 1.
fn fraction_mask(x: vec2<u32>) -> vec2<u32> {
    let count = u32(clamp(1075 - i32(abs_f64(x).y >> 20u), 0, 52));
    return sub_i64(shifted_left(vec2(1u, 0u), count), vec2(1u, 0u));
}

// Adds `extra` to the bits and drops the fraction. A size below 1 becomes 1 if it `rises`, or else 0.
fn whole_number(x: vec2<u32>, extra: vec2<u32>, rises: bool) -> vec2<u32> {
    return select(add_i64(x, extra) & ~fraction_mask(x), f64`copysign(1 if rises else 0, x)`, abs_f64(x).y < 0x3FF00000u);
}
fn away_from_zero_if(x: vec2<u32>, is_away: bool) -> vec2<u32> {
    return whole_number(x, select(vec2(0u), fraction_mask(x), is_away), is_away & !is_zero_f64(x));
}
fn trunc_f64(x: vec2<u32>) -> vec2<u32> { return away_from_zero_if(x, false); }
fn floor_f64(x: vec2<u32>) -> vec2<u32> { return away_from_zero_if(x, signbit_f64(x)); }
fn ceil_f64(x: vec2<u32>) -> vec2<u32> { return away_from_zero_if(x, !signbit_f64(x)); }

// For a number of at least 1. From 2^53 up, all are even.
fn is_odd_f64(x: vec2<u32>) -> bool { return to_bool_i64(x & add_i64(fraction_mask(x), vec2(1u, 0u))) & (abs_f64(x).y < 0x43400000u); }
fn round_f64(x: vec2<u32>) -> vec2<u32> {
    let mask = fraction_mask(x);
    let extra = add_i64(shift_right_u64(mask, 1u), vec2(u32(is_odd_f64(x)) & mask.x, 0u));
    return whole_number(x, extra, f64`abs(x) > 0.5`);
}

// Exact: long division of the mantissas.
fn fmod_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let is_invalid = f64`not isfinite(a) or is_zero(b) or isnan(b)`;
    let is_kept = is_invalid | lt_u64(abs_f64(a), abs_f64(b));
    let top = extend_f64(a);
    let bottom = extend_f64(f64`1 if is_kept else b`);
    let divisor = shift_right_u64(bottom.xy, 2u);
    let inverse = divisor_inverse(divisor);
    var rest = shift_right_u64(top.xy, 2u);
    for (var gap = select(exponent_ext(top) - exponent_ext(bottom), 0, is_kept); gap > 0; gap -= 16) {
        rest = division_step(rest, divisor, inverse, u32(min(gap, 16))).xy;
    }
    rest = select(sub_i64(rest, divisor), rest, lt_u64(rest, divisor));
    return unless_nan(a, b, is_invalid, select(round_ext(normalised(vec4(rest, bottom.z + 2u, top.w))), a, is_kept));
}

fn signs_differ_f64(rest: vec2<u32>, b: vec2<u32>) -> bool { return !is_zero_f64(rest) & signbit_f64(rest ^ b); }
fn remainder_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let rest = fmod_f64(a, b);
    return f64`rest + b if signs_differ(rest, b) else rest`;
}
fn trunc_divide_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return f64`trunc(a / b)`; }

// Consistent with `remainder`, where flooring the rounded quotient would not be.
fn floor_divide_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let rest = f64`0 if is_zero(b) else fmod(a, b)`;
    let near = f64`(a - rest) / b - (1 if signs_differ(rest, b) else 0)`;
    let whole = f64`ceil(near) if near - floor(near) > 0.5 else floor(near)`;
    return f64`copysign(whole, {a ^ b}) if is_zero(whole) else whole`;
}

fn to_bool_f64(x: vec2<u32>) -> bool { return !is_zero_f64(x); }
fn to_float64_bool(x: bool) -> vec2<u32> { return f64`1 if x else 0`; }
fn to_float64_i32(x: i32) -> vec2<u32> { return round_ext(extend_i32(x)); }
fn to_float64_i64(x: vec2<u32>) -> vec2<u32> { return round_ext(extend_i64(x)); }

fn to_float64_f32(x: f32) -> vec2<u32> {
    let field = magnitude(x) >> 23u;
    let zeros = select(0u, countLeadingZeros(magnitude(x)) - 8u, field == 0u);
    let fraction = (magnitude(x) << zeros) & 0x7FFFFFu;
    let wider = select(select(max(field, 1u) + 896u - zeros, 0x7FFu, field == 255u), 0u, is_zero(x));
    return vec2(fraction << 29u, (opaque(bitcast<u32>(x)) & 0x80000000u) | (wider << 20u) | (fraction >> 3u));
}

fn to_float32_f64(x: vec2<u32>) -> f32 {
    let field = i32(abs_f64(x).y >> 20u) - 896;
    let kept = shifted_right_sticky(unpacked(x).xy, u32(38 + max(1 - field, 0))).x;
    let size = select(shift_to_nearest(kept, 2u) + (u32(max(field, 1) - 1) << 23u), 0x7F800000u, field > 254);
    return from_bits(select(size, 0x7FC00000u, isnan_f64(x)) | (x.y & 0x80000000u));
}

// Like those of float32, these saturate, and NaN gives 0.
fn to_int64_f64(x: vec2<u32>) -> vec2<u32> {
    let whole = unpacked(trunc_f64(x));
    let size = shifted_right_sticky(whole.xy, u32(max(64 - exponent_ext(whole), 0)));
    let limit = select(vec2(0xFFFFFFFFu, 0x7FFFFFFFu), vec2(0u, 0x80000000u), signbit_f64(x));
    return select(select(limit, vec2(0u), isnan_f64(x)), negated_if(size, signbit_f64(x)), exponent_ext(whole) < 64);
}
fn to_int32_f64(x: vec2<u32>) -> i32 { return saturate_i64(to_int64_f64(x)); }
