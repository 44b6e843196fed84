// `ext` is the working form of float64: a mantissa of 64 bits in `xy`, an exponent in `z`, and the
// sign in the top bit of `w`. Its size is xy / 2^64 * 2^(z - 2^30). The mantissa's top bit is set,
// except in zero, whose `z` is 0 too. It has no infinity or NaN, and nothing overflows it.
//
// A result that has lost bits gets its last bit set. So it can be rounded to float64 as if exact.

fn leading_zeros(x: vec2<u32>) -> u32 { return countLeadingZeros(select(x.y, x.x, x.y == 0u)) + select(0u, 32u, x.y == 0u); }

// For a count below 64.
fn shifted_left(x: vec2<u32>, count: u32) -> vec2<u32> {
    let by = count & 31u;
    let near = vec2(x.x << by, (x.y << by) | ((x.x >> 1u) >> (31u - by)));
    return select(near, vec2(0u, near.x), count >= 32u);
}

// For any count. The last bit is set if any that was dropped was.
fn shifted_right_sticky(x: vec2<u32>, count: u32) -> vec2<u32> {
    let by = min(count, 63u) & 31u;
    let kept = select(x, vec2(x.y, 0u), count >= 32u);
    let lost = ((kept.x << 1u) << (31u - by)) | select(0u, x.x, count >= 32u);
    return vec2((kept.x >> by) | ((kept.y << 1u) << (31u - by)) | min(lost, 1u), kept.y >> by);
}

fn normalised(x: vec4<u32>) -> vec4<u32> {
    let zeros = leading_zeros(x.xy);
    return vec4(shifted_left(x.xy, zeros), select(0u, x.z - zeros, zeros < 64u), x.w);
}

fn exponent_ext(x: vec4<u32>) -> i32 { return bitcast<i32>(x.z) - 0x40000000; }
fn times_power_of_two_ext(x: vec4<u32>, twos: i32) -> vec4<u32> {
    return vec4(x.xy, select(x.z + bitcast<u32>(twos), 0u, x.y == 0u), x.w);
}
fn neg_ext(x: vec4<u32>) -> vec4<u32> { return x ^ vec4(0u, 0u, 0u, 0x80000000u); }
fn is_smaller_ext(a: vec4<u32>, b: vec4<u32>) -> bool { return (a.z < b.z) | ((a.z == b.z) & lt_u64(a.xy, b.xy)); }

// These take a float64 without its sign. A denormal's exponent is that of the least normal number.
fn exponent_field(size: vec2<u32>) -> u32 { return max(size.y >> 20u, 1u); }
fn significand(size: vec2<u32>, shift: u32) -> vec2<u32> {
    return vec2(size.x << shift, ((size.y - ((exponent_field(size) - 1u) << 20u)) << shift) | (size.x >> (32u - shift)));
}

// A denormal keeps its leading zeros. Infinity becomes 2^1024.
fn unpacked(x: vec2<u32>) -> vec4<u32> {
    return vec4(significand(abs_f64(x), 11u), exponent_field(abs_f64(x)) + 0x3FFFFC02u, x.y & 0x80000000u);
}
fn extend_f64(x: vec2<u32>) -> vec4<u32> { return normalised(unpacked(x)); }
fn extend_i64(x: vec2<u32>) -> vec4<u32> { return normalised(vec4(abs_i64(x), 0x40000040u, x.y & 0x80000000u)); }
fn extend_i32(x: i32) -> vec4<u32> { return extend_i64(to_int64_i32(x)); }

// A mantissa whose top bit stands for the exponent field `below + 1`, rounded to the nearest float64,
// with ties to even. That bit adds the 1, so a denormal has none, and a carry out of it is right too.
fn packed(mantissa: vec2<u32>, below: u32) -> vec2<u32> {
    let kept = shift_right_u64(mantissa, 11u);
    let size = add_i64(kept, vec2(((mantissa.x & 0x7FFu) + (kept.x & 1u) + 0x3FFu) >> 11u, min(below, 2046u) << 20u));
    return select(size, infinity_f64(), size.y >= 0x7FF00000u);
}
fn packed_at(mantissa: vec2<u32>, below: i32) -> vec2<u32> {
    return packed(shifted_right_sticky(mantissa, u32(max(-below, 0))), u32(max(below, 0)));
}
fn round_ext(x: vec4<u32>) -> vec2<u32> { return packed_at(x.xy, exponent_ext(x) + 1021) | vec2(0u, x.w); }

// The nearest integer, held to 4,096 in size.
fn nearest_int_ext(x: vec4<u32>) -> i32 {
    let halves = (x.y >> 1u) >> u32(clamp(30 - exponent_ext(x), 0, 31));
    let size = select(i32((halves + 1u) >> 1u), 4096, exponent_ext(x) > 12);
    return select(size, -size, x.w != 0u);
}

fn add_ext(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    let swaps = is_smaller_ext(a, b);
    let large = select(a, b, swaps);
    let small = select(b, a, swaps);
    let sum = add_i64(large.xy, negated_if(shifted_right_sticky(small.xy, large.z - small.z), a.w != b.w));
    let carries = (a.w == b.w) & lt_u64(sum, large.xy);
    let halved = vec2((sum.x >> 1u) | (sum.y << 31u) | (sum.x & 1u), (sum.y >> 1u) | 0x80000000u);
    let mantissa = select(sum, halved, carries);
    return normalised(vec4(mantissa, large.z + u32(carries), select(a.w & b.w, large.w, to_bool_i64(mantissa))));
}
fn sub_ext(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> { return add_ext(a, neg_ext(b)); }

fn mul_ext(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    let high = multiply_high_u64(a.xy, b.xy);
    let low = mul_i64(a.xy, b.xy);
    let is_short = high.y < 0x80000000u;
    let mantissa = select(high, vec2((high.x << 1u) | (low.y >> 31u), (high.y << 1u) | (high.x >> 31u)), is_short);
    let lost = low.x | (low.y << u32(is_short));
    return vec4(mantissa.x | min(lost, 1u), mantissa.y, select(a.z + b.z - 0x40000000u - u32(is_short), 0u, high.y == 0u), a.w ^ b.w);
}

// Long division, 16 bits at a time, by a divisor from 2^61 up to 2^62. A float32 guesses each digit,
// never too high and at most 1 too low, so the remainder stays under twice the divisor. The steps may
// wrap, since that remainder fits. This gives it, and then the digit.
fn divisor_inverse(divisor: vec2<u32>) -> f32 { return 0.999998 / f32(i32(divisor.y) + 1); }
fn division_step(rest: vec2<u32>, divisor: vec2<u32>, inverse: f32, bits: u32) -> vec3<u32> {
    let digit = u32(i32(f32(i32(rest.y)) * inverse * f32(1 << bits)));
    return vec3(sub_i64(shifted_left(rest, bits), mul_i64(divisor, vec2(digit, 0u))), digit);
}

// The operands' last three bits are ignored.
fn div_ext(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    let divisor = shift_right_u64(b.xy, 2u);
    let is_large = !lt_u64(shift_right_u64(a.xy, 2u), divisor);
    let inverse = divisor_inverse(divisor);
    let first = division_step(shift_right_u64(a.xy, 2u + u32(is_large)), divisor, inverse, 16u);
    let second = division_step(first.xy, divisor, inverse, 16u);
    let third = division_step(second.xy, divisor, inverse, 16u);
    let last = division_step(third.xy, divisor, inverse, 16u);
    let falls_short = !lt_u64(last.xy, divisor);
    let digits = vec2(third.z << 16u, (first.z << 16u) + second.z + (third.z >> 16u));
    let quotient = add_i64(digits, vec2(last.z + u32(falls_short), 0u));
    let is_exact = eq_i64(last.xy, select(vec2(0u), divisor, falls_short));
    let exponent = select(a.z - b.z + 0x40000000u + u32(is_large), 0u, a.y == 0u);
    return vec4(quotient.x | u32(!is_exact), quotient.y, exponent, a.w ^ b.w);
}
fn shift_right_u64(x: vec2<u32>, count: u32) -> vec2<u32> { return vec2((x.x >> count) | (x.y << (32u - count)), x.y >> count); }

// A step of Newton's method that adds `bits` bits to the root of `square`. Only the low words of the
// square are given, since it differs little from that of the root. `slope` is 2^14 over twice the root.
fn root_step(root: vec2<u32>, square: vec2<u32>, slope: f32, bits: u32) -> vec2<u32> {
    let rest = bitcast<i32>(shift_right_u64(sub_i64(square, mul_i64(root, root)), 14u).x);
    return add_i64(shifted_left(root, bits), to_int64_i32(i32(floor(f32(rest) * slope * f32(1 << bits) + 0.5))));
}

// Right to 56 bits, for a positive number whose last three bits are 0.
fn sqrt_ext(x: vec4<u32>) -> vec4<u32> {
    let square = shift_right_u64(x.xy, 2u + (x.z & 1u));
    let guess = sqrt(f32(i32(square.y))) * 65536.0;
    let rough = root_step(vec2(u32(i32(guess * 0.5)) << 1u, 0u), square, 8192.0 / guess, 8u);
    let root = root_step(rough, shifted_left(square, 16u), 32.0 / guess, 17u);
    let rest = sub_i64(shifted_left(square, 50u), mul_i64(root, root));
    let below = shifted_left(sub_i64(root, vec2(rest.y >> 31u, 0u)), 8u);
    return vec4(below.x | u32(to_bool_i64(rest)), below.y, (x.z + 0x40000001u) >> 1u, 0u);
}
