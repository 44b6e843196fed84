// Functions in this folder are linked into any shader that calls them. An elementwise op `f` on
// operands of type `t` is the function `f_t`. Each one is a single line, or ends at a "}" in column 0.
//
// Drivers lose NaN in comparisons, `max` and `min`, and some flush denormals, so this file works
// on a float's bits.

fn copy(word: u32) -> u32 { return word; }
// A cast between dtypes that compute alike. Unlike a copy, its result is rounded to its dtype.
fn convert(word: u32) -> u32 { return word; }
fn select_word(condition: u32, yes: u32, no: u32) -> u32 { return select(no, yes, condition != 0u); }
fn merge_words(a: u32, b: u32) -> u32 { return a | b; }
fn copy_pair(pair: vec2<u32>) -> vec2<u32> { return pair; }
fn select_word_pair(condition: u32, yes: vec2<u32>, no: vec2<u32>) -> vec2<u32> { return select(no, yes, condition != 0u); }
fn merge_words_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }
fn copy_quad(quad: vec4<u32>) -> vec4<u32> { return quad; }
fn select_word_quad(condition: u32, yes: vec4<u32>, no: vec4<u32>) -> vec4<u32> { return select(no, yes, condition != 0u); }
fn merge_words_quad(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> { return a | b; }

// Metal compiles with fast math, which assumes that no float is infinite or NaN, and regroups sums
// and products. The hardware still follows IEEE 754, so a result is safe as long as the compiler
// cannot see what it would simplify. `opaque` returns its argument, but no compiler can know that,
// since the zero that it adds comes with each dispatch.
fn opaque(word: u32) -> u32 { return word + params.zero; }
fn opaque_pair(pair: vec2<u32>) -> vec2<u32> { return pair + params.zero; }
fn from_bits(word: u32) -> f32 { return bitcast<f32>(opaque(word)); }
fn infinity() -> f32 { return from_bits(0x7F800000u); }
fn not_a_number() -> f32 { return from_bits(0x7FC00000u); }

// With a constant mask, LLVM turns these tests back into comparisons of floats, and folds them.
fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & opaque(0x7FFFFFFFu); }
fn is_zero(x: f32) -> bool { return magnitude(x) == 0u; }
fn isnan_f32(x: f32) -> bool { return magnitude(x) > 0x7F800000u; }
fn isinf_f32(x: f32) -> bool { return magnitude(x) == 0x7F800000u; }
fn isfinite_f32(x: f32) -> bool { return magnitude(x) < 0x7F800000u; }
fn signbit_f32(x: f32) -> bool { return bitcast<i32>(x) < 0; }
fn abs_f32(x: f32) -> f32 { return bitcast<f32>(magnitude(x)); }
fn neg_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ 0x80000000u); }
fn copysign_f32(x: f32, y: f32) -> f32 { return bitcast<f32>(magnitude(x) | (bitcast<u32>(y) & 0x80000000u)); }

// An integer in the same order as the float, with both zeros equal and NaN above everything.
fn sort_key_f32(x: f32) -> i32 {
    let size = i32(magnitude(x));
    return select(select(size, -size, signbit_f32(x)), 0x7FFFFFFF, isnan_f32(x));
}
fn sort_key_i32(x: i32) -> i32 { return x; }
fn sort_key_bool(x: bool) -> i32 { return i32(x); }

fn eq_f32(a: f32, b: f32) -> bool { return (sort_key_f32(a) == sort_key_f32(b)) & !isnan_f32(b); }
fn ne_f32(a: f32, b: f32) -> bool { return !eq_f32(a, b); }
fn lt_f32(a: f32, b: f32) -> bool { return (sort_key_f32(a) < sort_key_f32(b)) & !isnan_f32(b); }
fn le_f32(a: f32, b: f32) -> bool { return (sort_key_f32(a) <= sort_key_f32(b)) & !isnan_f32(b); }
fn same_f32(a: f32, b: f32) -> bool { return sort_key_f32(a) == sort_key_f32(b); }
fn maximum_f32(a: f32, b: f32) -> f32 { return select(a, b, sort_key_f32(b) > sort_key_f32(a)); }
fn minimum_f32(a: f32, b: f32) -> f32 { return select(a, b, lt_f32(b, a) | isnan_f32(b)); }
fn relu_f32(x: f32) -> f32 { return select(0.0, x, sort_key_f32(x) > 0); }
fn sign_f32(x: f32) -> f32 { return select(copysign_f32(1.0, x), 0.0, is_zero(x) | isnan_f32(x)); }

fn is_normal(x: f32) -> bool { return magnitude(x) - 0x00800000u < 0x7F000000u; }
// x = mantissa * 2^exponent, with the mantissa's size in [0.5, 1). Other values keep exponent 0.
fn exponent_of(x: f32) -> i32 { return select(0, i32(magnitude(x) >> 23u) - 126, is_normal(x)); }
fn mantissa_of(x: f32) -> f32 {
    return select(x, bitcast<f32>((bitcast<u32>(x) & 0x807FFFFFu) | 0x3F000000u), is_normal(x));
}

// Overflows to infinity and underflows to 0.
fn times_power_of_two(x: f32, exponent: i32) -> f32 {
    let biased = i32(magnitude(x) >> 23u) + exponent;
    let size = (u32(clamp(biased, 0, 255)) << 23u) | select(0u, magnitude(x) & 0x7FFFFFu, u32(biased - 1) < 254u);
    return select(x, copysign_f32(bitcast<f32>(size), x), is_normal(x));
}

// The high word of a 64-bit product.
fn multiply_high(a: u32, b: u32) -> u32 {
    let middle = (a >> 16u) * (b & 0xFFFFu) + (((a & 0xFFFFu) * (b & 0xFFFFu)) >> 16u);
    let other = (a & 0xFFFFu) * (b >> 16u) + (middle & 0xFFFFu);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

fn to_bool_f32(x: f32) -> bool { return !is_zero(x); }
fn to_bool_i32(x: i32) -> bool { return x != 0; }
fn to_float32_i32(x: i32) -> f32 { return f32(x); }
fn to_float32_bool(x: bool) -> f32 { return f32(x); }
fn to_int32_bool(x: bool) -> i32 { return i32(x); }

// Drivers disagree out of range, so this saturates, and NaN gives 0.
fn to_int32_f32(x: f32) -> i32 {
    let fits = magnitude(x) < 0x4F000000u;
    let limit = select(select(0x7FFFFFFF, -0x7FFFFFFF - 1, signbit_f32(x)), 0, isnan_f32(x));
    return select(limit, i32(select(0.0, x, fits)), fits);
}

// The names by which generic code calls some of the above.
fn infinity_f32() -> f32 { return infinity(); }
fn not_a_number_f32() -> f32 { return not_a_number(); }
fn is_zero_f32(x: f32) -> bool { return is_zero(x); }
fn exponent_f32(x: f32) -> i32 { return exponent_of(x); }
fn mantissa_f32(x: f32) -> f32 { return mantissa_of(x); }
fn mantissa_N(x: N) -> N { return times_power_of_two_N(x, -exponent_N(x)); }
fn times_power_of_two_f32(x: f32, twos: i32) -> f32 { return times_power_of_two(x, twos); }
