// These replace the functions of the same names on a device with the feature `shader-f64`. They are
// sums and products alone, which every GPU rounds correctly, so the bits stay the same. Vulkan asks
// of a quotient or a root only float32's accuracy.

// The word is hidden, or a compiler would fuse or regroup the steps. A second operand is hidden
// twice, so that `x - x` is not seen to be 0.
fn as_f64(x: vec2<u32>) -> f64 { return bitcast<f64>(u64(opaque(x.x)) | (u64(x.y) << 32u)); }
fn as_second_f64(x: vec2<u32>) -> f64 { return as_f64(vec2(opaque(x.x), x.y)); }
fn as_words(x: f64) -> vec2<u32> { return vec2(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u)); }

fn add_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return as_words(as_f64(a) + as_second_f64(b)); }
fn mul_f64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return as_words(as_f64(a) * as_second_f64(b)); }
fn emulated_steps(count: u32) -> u32 { return count; }
