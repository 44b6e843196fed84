// Complex numbers, as the bits of the real part and then those of the imaginary part. Real numbers
// have the same functions, so that a kernel can be written once for both.

fn complex_f32(re: f32, im: f32) -> vec2<u32> { return bitcast<vec2<u32>>(vec2(re, im)); }
fn complex_f64(re: vec2<u32>, im: vec2<u32>) -> vec4<u32> { return vec4(re, im); }
fn real_c64(z: vec2<u32>) -> f32 { return bitcast<f32>(z.x); }
fn imag_c64(z: vec2<u32>) -> f32 { return bitcast<f32>(z.y); }
fn real_c128(z: vec4<u32>) -> vec2<u32> { return z.xy; }
fn imag_c128(z: vec4<u32>) -> vec2<u32> { return z.zw; }
fn real_T(x: T) -> T { return x; }
fn imag_T(x: T) -> T { return T`0`; }
fn from_real_T(x: T) -> T { return x; }
fn from_real_C(x: T) -> C { return T`complex(x, 0)`; }
fn infinity_C() -> C { return T`complex(inf, 0)`; }
fn not_a_number_C() -> C { return T`complex(nan, nan)`; }

fn to_complex128_c64(z: vec2<u32>) -> vec4<u32> { return vec4(to_float64_f32(real_c64(z)), to_float64_f32(imag_c64(z))); }
fn to_complex64_c128(z: vec4<u32>) -> vec2<u32> { return complex_f32(to_float32_f64(z.xy), to_float32_f64(z.zw)); }
fn to_bool_C(z: C) -> bool { return !is_zero_C(z); }

fn is_zero_C(z: C) -> bool { return T`is_zero(real_C(z)) and is_zero(imag_C(z))`; }
fn isnan_C(z: C) -> bool { return T`isnan(real_C(z)) or isnan(imag_C(z))`; }
fn isinf_C(z: C) -> bool { return T`isinf(real_C(z)) or isinf(imag_C(z))`; }
fn isfinite_C(z: C) -> bool { return T`isfinite(real_C(z)) and isfinite(imag_C(z))`; }
fn eq_C(a: C, b: C) -> bool { return T`real_C(a) == real_C(b) and imag_C(a) == imag_C(b)`; }
fn ne_C(a: C, b: C) -> bool { return !eq_C(a, b); }
fn same_C(a: C, b: C) -> bool { return C`a == b or (isnan(a) and isnan(b))`; }

fn conj_T(x: T) -> T { return x; }
fn conj_C(z: C) -> C { return T`complex(real_C(z), -imag_C(z))`; }
fn neg_C(z: C) -> C { return T`complex(-real_C(z), -imag_C(z))`; }
fn swapped_C(z: C) -> C { return complex_T(imag_C(z), real_C(z)); }
fn times_i_C(z: C) -> C { return T`complex(-imag_C(z), real_C(z))`; }
fn add_C(a: C, b: C) -> C { return T`complex(real_C(a) + real_C(b), imag_C(a) + imag_C(b))`; }
fn sub_C(a: C, b: C) -> C { return T`complex(real_C(a) - real_C(b), imag_C(a) - imag_C(b))`; }

// Each product is rounded by itself. With a fused multiply-add, z * conj(z) would not be real.
fn mul_C(a: C, b: C) -> C {
    let re = T`apart(real_C(a) * real_C(b)) - apart(imag_C(a) * imag_C(b))`;
    return T`complex(re, apart(real_C(a) * imag_C(b)) + apart(imag_C(a) * real_C(b)))`;
}
fn times_real_T(x: T, factor: T) -> T { return T`x * factor`; }
fn times_real_C(z: C, factor: T) -> C { return T`complex(real_C(z) * factor, imag_C(z) * factor)`; }
fn over_real_T(x: T, divisor: T) -> T { return T`x / divisor`; }
fn over_real_C(z: C, divisor: T) -> C { return T`complex(real_C(z) / divisor, imag_C(z) / divisor)`; }

// At the very ends of the range, where a sum would overflow or be a denormal, both are scaled first.
fn div_C(a: C, b: C) -> C {
    let lower = T`minimum(largest_part_C(a), largest_part_C(b))`;
    let higher = T`maximum(largest_part_C(a), largest_part_C(b))`;
    let is_huge = T`higher > 0.25 / tiny and largest_part_C(b) > eps`;
    var top = a;
    var bottom = b;
    if is_huge | T`lower < tiny / eps and higher < 1 / eps` {
        top = rescaled_C(a, select(60, -4, is_huge));
        bottom = rescaled_C(b, select(60, -4, is_huge));
    }
    return quotient_C(top, bottom);
}

// Smith's method, which squares nothing.
fn quotient_C(a: C, b: C) -> C {
    let turns = T`abs(real_C(b)) < abs(imag_C(b))`;
    let top = T`complex(imag_C(a), -real_C(a)) if turns else a`;
    let large = T`imag_C(b) if turns else real_C(b)`;
    let small = T`-real_C(b) if turns else imag_C(b)`;
    let exact = T`small / large`;
    let ratio = T`copysign(0, exact) if abs(exact) < tiny else exact`;  // As some GPUs would have it.
    let size = T`0 if is_zero_C(b) else large + small * ratio`;
    let sums = T`top if is_zero_C(b) else complex(real_C(top) + imag_C(top) * ratio, imag_C(top) - real_C(top) * ratio)`;
    return T`complex(real_C(sums) / size, imag_C(sums) / size)`;
}

fn squared_size_T(x: T) -> T { return T`x * x`; }
fn squared_size_C(z: C) -> T { return T`real_C(z) * real_C(z) + imag_C(z) * imag_C(z)`; }
fn abs_C(z: C) -> T { return T`hypot(real_C(z), imag_C(z))`; }
fn exponent_C(z: C) -> i32 { return T`exponent(maximum(abs(real_C(z)), abs(imag_C(z))))`; }
fn times_power_of_two_C(z: C, twos: i32) -> C {
    return T`complex(times_power_of_two(real_C(z), twos), times_power_of_two(imag_C(z), twos))`;
}

fn largest_part_T(x: T) -> T { return abs_T(x); }
fn largest_part_C(z: C) -> T { return T`maximum(abs(real_C(z)), abs(imag_C(z)))`; }
fn order_C(z: C) -> i32 { return order_T(largest_part_C(z)); }
fn rescaled_C(z: C, twos: i32) -> C { return T`complex(rescaled(real_C(z), twos), rescaled(imag_C(z), twos))`; }
fn apart_C(z: C) -> C { return T`complex(apart(real_C(z)), apart(imag_C(z)))`; }

fn sgn_C(z: C) -> C {
    let near = rescaled_C(z, -order_C(z));
    let size = T`sqrt(squared_size_C(near))`;
    return select(T`complex(real_C(near) / size, imag_C(near) / size)`, C`0`, is_zero_C(z));
}
