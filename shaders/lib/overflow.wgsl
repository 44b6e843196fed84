// Whether an int32 function's true result differs from its wrapped one. See gpu/overflow.py.

fn add_overflows_i32(a: i32, b: i32) -> bool { return (((a + b) ^ a) & ((a + b) ^ b)) < 0; }
fn sub_overflows_i32(a: i32, b: i32) -> bool { return ((a ^ b) & ((a - b) ^ a)) < 0; }
fn neg_overflows_i32(x: i32) -> bool { return bitcast<u32>(x) == 0x80000000u; }
fn abs_overflows_i32(x: i32) -> bool { return neg_overflows_i32(x); }
fn floor_divide_overflows_i32(a: i32, b: i32) -> bool { return neg_overflows_i32(a) & (b == -1); }
fn trunc_divide_overflows_i32(a: i32, b: i32) -> bool { return floor_divide_overflows_i32(a, b); }
fn to_int32_overflows_i64(x: vec2<u32>) -> bool { return !fits_int32_i64(x); }

// A product that wrapped is off by 2^32 or more, and in floats one that fits is off by under 2^10.
fn mul_overflows_i32(a: i32, b: i32) -> bool { return abs(f32(a) * f32(b) - f32(a * b)) > 0x1p30f; }

fn shift_left_overflows_i32(a: i32, b: i32) -> bool {
    return (b >= 0) & (shift_right_i32(shift_left_i32(a, b), b) != a);
}

// The logarithm is rough, so it only tells powers beyond 2^31.5. Below that, one that wrapped has
// the wrong sign.
fn pow_overflows_i32(base: i32, exponent: i32) -> bool {
    let is_far = f32(exponent) * log2(max(abs(f32(base)), 1.0)) > 31.5;
    let is_negative = (base < 0) & ((exponent & 1) == 1);
    let grows = (exponent > 0) & (bitcast<u32>(abs_i32(base)) > 1u);
    return grows & (is_far | ((pow_i32(base, exponent) < 0) != is_negative));
}

// An infinity or a NaN would fit int64 no better, so only finite floats count.
fn to_int32_overflows_f32(x: f32) -> bool {
    return isfinite_f32(x) & (magnitude(x) >= 0x4F000000u) & (bitcast<u32>(x) != 0xCF000000u);
}

// A long product, as its wrapped value and a float estimate. The estimate is clamped, so that a
// later factor of 0 never meets an infinity.
fn estimated_i32(x: i32) -> vec2<u32> { return vec2(bitcast<u32>(x), bitcast<u32>(f32(x))); }
fn estimated_mul_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let estimate = clamp(bitcast<f32>(a.y) * bitcast<f32>(b.y), -0x1p40f, 0x1p40f);
    return vec2(a.x * b.x, bitcast<u32>(estimate));
}
fn unestimated_i64(x: vec2<u32>) -> i32 { return bitcast<i32>(x.x); }
fn unestimated_overflows_i64(x: vec2<u32>) -> bool {
    return abs(bitcast<f32>(x.y) - f32(bitcast<i32>(x.x))) > 0x1p30f;
}
