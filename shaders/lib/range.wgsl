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
