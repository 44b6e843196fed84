// Functions that keep to the whole range of a float, down to its denormals, by working on its bits.

// As `exponent_T` and `times_power_of_two_T`, whose float32 forms save time by ignoring denormals.
fn order_f64(x: vec2<u32>) -> i32 { return exponent_f64(x); }
fn order_f32(x: f32) -> i32 {
    return select(exponent_of(x), -117 - i32(countLeadingZeros(magnitude(x))), magnitude(x) - 1u < 0x007FFFFFu);
}
fn rescaled_f64(x: vec2<u32>, twos: i32) -> vec2<u32> { return times_power_of_two_f64(x, twos); }
fn rescaled_f32(x: f32, twos: i32) -> f32 {
    let zeros = max(countLeadingZeros(magnitude(x)), 8u) - 8u;
    let mantissa = ((magnitude(x) << zeros) & 0x7FFFFFu) | 0x800000u;
    let field = i32(max(magnitude(x) >> 23u, 1u)) - i32(zeros) + twos;
    let kept = (((mantissa << 1u) >> u32(clamp(1 - field, 0, 31))) + 1u) >> 1u;
    let size = min(kept + (u32(clamp(field, 1, 255) - 1) << 23u), 0x7F800000u);
    return select(x, from_bits(size | (bitcast<u32>(x) & 0x80000000u)), magnitude(x) - 1u < 0x7F7FFFFFu);
}
// As an op, which takes its type from its last operand.
fn ldexp_N(twos: i32, x: N) -> N { return rescaled_N(x, twos); }

// The value, out of the sight of fast math, which would regroup the steps on either side.
fn apart_f32(x: f32) -> f32 { return from_bits(bitcast<u32>(x)); }
fn apart_f64(x: vec2<u32>) -> vec2<u32> { return x; }

fn hypot_T(a: T, b: T) -> T {
    let twos = T`order(maximum(abs(a), abs(b)))`;
    let size = T`rescaled(sqrt(squared_size_C(rescaled(complex_T(a, b), {-twos}))), twos)`;
    return T`inf if isinf(a) or isinf(b) else size`;
}

// The neighbouring float, further from 0 or nearer to it.
fn neighbour_f32(x: f32, is_further: bool) -> f32 { return from_bits(bitcast<u32>(x) + select(0xFFFFFFFFu, 1u, is_further)); }
fn neighbour_f64(x: vec2<u32>, is_further: bool) -> vec2<u32> { return add_i64(x, select(vec2(0xFFFFFFFFu), vec2(1u, 0u), is_further)); }
fn nextafter_T(x: T, toward: T) -> T {
    let start = T`copysign(x, toward) if is_zero(x) else x`;
    let next = neighbour_T(start, lt_T(x, toward) != signbit_T(start));
    return T`nan if isnan(x) or isnan(toward) else toward if x == toward else next`;
}

// By the power of two that takes `largest` to just below 1, and back. If that is not finite, the
// result is 0, so that no iteration meets a NaN.
fn scaled_down_N(largest: T, x: N) -> N { return N`rescaled(x, {-order_T(largest)}) if isfinite_T(largest) else 0`; }
fn scaled_up_N(largest: T, x: N) -> N { return rescaled_N(x, order_T(largest)); }
