// Totals whose steps could leave float32's range, though the result fits. Each is kept in two words,
// which travel through reductions and scatters as an int64 does. Powers of two round nothing, so in
// the usual range the bits are those of the plain total.

// A denormal that is scaled up afterwards would show whether the driver flushes it. So all do here.
fn flushed(x: f32) -> f32 { return from_bits(bitcast<u32>(x) & select(0xFFFFFFFFu, 0x80000000u, magnitude(x) < 0x00800000u)); }

// A sum, beside the same sum at 2^-32 of the size, which serves if the first one overflows.
fn summand_f32(x: f32) -> vec2<u32> { return vec2(bitcast<u32>(x), bitcast<u32>(flushed(x * 0x1p-32f))); }
fn add_summands_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return bitcast<vec2<u32>>(bitcast<vec2<f32>>(a) + bitcast<vec2<f32>>(b));
}
fn mean_f32(total: vec2<u32>, count: f32) -> f32 {
    let fits = isfinite_f32(bitcast<f32>(total.x));
    let quotient = flushed(bitcast<f32>(select(total.y, total.x, fits))) / count;
    return flushed(quotient) * select(0x1p32f, 1.0, fits);
}

// A sum of squares, as a float and the biased exponent of the unit that the roots were measured in.
fn square_term_f32(x: f32) -> vec2<u32> {
    let exponent = clamp(magnitude(x) >> 23u, 1u, 253u);
    let scaled = from_bits(bitcast<u32>(x * bitcast<f32>((254u - exponent) << 23u)));
    return vec2(opaque(bitcast<u32>(scaled * scaled)), exponent);
}
fn add_squares_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let large = select(a, b, b.y > a.y);
    let small = select(b, a, b.y > a.y);
    let shrink = bitcast<f32>((127u - min(2u * (large.y - small.y), 127u)) << 23u);
    return vec2(bitcast<u32>(bitcast<f32>(large.x) + bitcast<f32>(small.x) * shrink), large.y);
}
fn mean_square_f32(total: vec2<u32>, count: f32) -> f32 {
    let unit = bitcast<f32>(total.y << 23u);
    return flushed(flushed(flushed(bitcast<f32>(total.x)) / count) * unit) * unit;
}
fn root_mean_square_f32(total: vec2<u32>, count: f32) -> f32 {
    return sqrt_f32(flushed(flushed(bitcast<f32>(total.x)) / count)) * bitcast<f32>(total.y << 23u);
}

// A product, as a mantissa and an exponent. The mantissa's bits are flipped by those of 1.0, so
// that two words of 0 are the empty product, as they are the empty sum above.
fn factor_f32(x: f32) -> vec2<u32> {
    return vec2(bitcast<u32>(mantissa_of(x)) ^ 0x3F800000u, bitcast<u32>(exponent_of(x)));
}
fn mul_factors_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let product = factor_f32(bitcast<f32>(a.x ^ 0x3F800000u) * bitcast<f32>(b.x ^ 0x3F800000u));
    return vec2(product.x, bitcast<u32>(clamp(bitcast<i32>(a.y + b.y + product.y), -0x20000000, 0x20000000)));
}
fn product_i64(total: vec2<u32>) -> f32 {
    return times_power_of_two(bitcast<f32>(total.x ^ 0x3F800000u), bitcast<i32>(total.y));
}

// The power of two nearest 1 that brings a size to between 2^-30 and 2^31, where sums of squares are
// safe. It is 1 for 0, infinity and NaN.
fn safe_scale_f32(x: f32) -> f32 {
    let exponent = select(127u, magnitude(x) >> 23u, isfinite_f32(x) & !is_zero(x));
    return bitcast<f32>((127u + clamp(exponent, 97u, 157u) - exponent) << 23u);
}

// A norm's rough mean, from one element and the mean gap to it. If the gaps have overflowed, that
// element is near enough.
fn pivot_f32(first: f32, gap: f32) -> f32 {
    let rough = from_bits(bitcast<u32>(first + gap));
    return from_bits(select(select(0u, bitcast<u32>(first), isfinite_f32(first)), bitcast<u32>(rough), isfinite_f32(rough)));
}

// The power of two by which a norm takes its data again, if the variance may have left the range on
// the way. Data near a pivot that is not small has so little variance only if it is constant.
fn zoom_f32(variance: f32, pivot: f32) -> f32 {
    let exponent = magnitude(variance) >> 23u;
    let is_tiny = (exponent < 127u - 100u) & (magnitude(pivot) < 0x3F800000u);
    return select(select(1.0, 0x1p80f, is_tiny), 0x1p-80f, exponent >= 127u + 100u);
}

// The totals of float64 are each one `ext`, which travels as a complex128 does. Two flags in its last
// word stand for what an `ext` cannot hold: in a sum, infinity and its negative, and in a product,
// infinity and 0. Both together mean NaN.
fn flagged(x: vec4<u32>, flags: u32) -> vec4<u32> { return x | vec4(0u, 0u, 0u, flags & 3u); }
fn unflagged(x: vec4<u32>) -> vec4<u32> { return vec4(x.xyz, x.w & 0x80000000u); }
fn infinite_flags(x: vec2<u32>) -> u32 { return select(select(select(1u, 2u, signbit_f64(x)), 3u, isnan_f64(x)), 0u, isfinite_f64(x)); }

fn summand_f64(x: vec2<u32>) -> vec4<u32> { return flagged(extend_f64(x), infinite_flags(x)); }
fn square_term_f64(x: vec2<u32>) -> vec4<u32> { return flagged(mul_ext(extend_f64(x), extend_f64(x)), infinite_flags(abs_f64(x))); }
fn add_summands_c128(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> { return flagged(add_ext(unflagged(a), unflagged(b)), a.w | b.w); }
fn add_squares_c128(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> { return add_summands_c128(a, b); }

// The mean, times 2^twos.
fn scaled_mean(total: vec4<u32>, count: vec2<u32>, twos: i32) -> vec2<u32> {
    let is_plain = ((total.w & 3u) == 0u) & f64`isfinite(count) and not is_zero(count)`;
    let quotient = div_ext(unflagged(total), extend_f64(f64`count if is_plain else 1`));
    let finite = round_ext(times_power_of_two_ext(quotient, twos));
    let top = f64`nan if {(total.w & 3u) == 3u} else -inf if {(total.w & 2u) != 0u} else inf if {(total.w & 1u) != 0u} else finite`;
    return f64`top / (1 if is_plain else count)`;
}
fn mean_f64(total: vec4<u32>, count: vec2<u32>) -> vec2<u32> { return scaled_mean(total, count, 0); }
fn mean_square_f64(total: vec4<u32>, count: vec2<u32>) -> vec2<u32> { return scaled_mean(total, count, 0); }
fn root_mean_square_f64(total: vec4<u32>, count: vec2<u32>) -> vec2<u32> {
    let twos = exponent_ext(total) / 2;
    return times_power_of_two_f64(sqrt_f64(scaled_mean(total, count, -2 * twos)), twos);
}

fn factor_f64(x: vec2<u32>) -> vec4<u32> {
    let flags = infinite_flags(abs_f64(x)) | select(0u, 2u, is_zero_f64(x));
    return flagged(extend_f64(f64`x if {flags == 0u} else copysign(1, x)`) ^ ext`1`, flags);
}
fn mul_factors_c128(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    let product = mul_ext(unflagged(a) ^ ext`1`, unflagged(b) ^ ext`1`);
    return flagged(vec4(product.xy, clamp(product.z, 0x30000000u, 0x50000000u), product.w) ^ ext`1`, a.w | b.w);
}
fn product_c128(total: vec4<u32>) -> vec2<u32> {
    let finite = round_ext(unflagged(total) ^ ext`1`);
    let flags = total.w & 3u;
    return f64`finite if {flags == 0u} else copysign(inf if {flags == 1u} else 0 if {flags == 2u} else nan, finite)`;
}

// As for float32, but to between 2^-250 and 2^251.
fn safe_scale_f64(x: vec2<u32>) -> vec2<u32> {
    let exponent = select(1023u, abs_f64(x).y >> 20u, isfinite_f64(x) & !is_zero_f64(x));
    return vec2(0u, (1023u + clamp(exponent, 773u, 1273u) - exponent) << 20u);
}
fn pivot_f64(first: vec2<u32>, gap: vec2<u32>) -> vec2<u32> {
    let rough = f64`first + gap`;
    return f64`rough if isfinite(rough) else first if isfinite(first) else 0`;
}
fn zoom_f64(variance: vec2<u32>, pivot: vec2<u32>) -> vec2<u32> {
    return f64`2**-600 if not variance < 2**900 else 2**600 if variance < 2**-900 and abs(pivot) < 1 else 1`;
}
