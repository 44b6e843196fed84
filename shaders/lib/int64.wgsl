// int64 as a pair of words, the low one first, since core WebGPU has no wider integer. As for
// int32, arithmetic wraps and division by zero gives 0.

fn is_negative_i64(x: vec2<u32>) -> bool { return x.y >= 0x80000000u; }
fn sign_word(word: u32) -> u32 { return 0u - (word >> 31u); }
fn low_word_i64(x: vec2<u32>) -> i32 { return bitcast<i32>(x.x); }
fn high_word_i64(x: vec2<u32>) -> i32 { return bitcast<i32>(x.y); }
fn from_words_i32(low: i32, high: i32) -> vec2<u32> { return vec2(bitcast<u32>(low), bitcast<u32>(high)); }

fn eq_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return (a.x == b.x) & (a.y == b.y); }
fn ne_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return !eq_i64(a, b); }
fn same_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return eq_i64(a, b); }
fn lt_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }
fn lt_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return lt_u64(a, b) != is_negative_i64(a ^ b); }
fn le_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return !lt_i64(b, a); }
fn maximum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, lt_i64(a, b)); }
fn minimum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, lt_i64(b, a)); }
fn relu_i64(x: vec2<u32>) -> vec2<u32> { return select(x, vec2(0u), is_negative_i64(x)); }
fn sign_i64(x: vec2<u32>) -> vec2<u32> { return vec2(sign_word(x.y) | u32(to_bool_i64(x)), sign_word(x.y)); }
fn sort_key_i64(x: vec2<u32>) -> vec2<u32> { return x; }

fn add_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn sub_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn neg_i64(x: vec2<u32>) -> vec2<u32> { return sub_i64(vec2(0u), x); }
fn negated_if(x: vec2<u32>, negate: bool) -> vec2<u32> { return select(x, neg_i64(x), negate); }
fn abs_i64(x: vec2<u32>) -> vec2<u32> { return negated_if(x, is_negative_i64(x)); }
fn multiply_wide(a: u32, b: u32) -> vec2<u32> { return vec2(a * b, multiply_high(a, b)); }
fn mul_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return multiply_wide(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x); }

// The high half of a 128-bit product.
fn multiply_high_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let middle = add_i64(multiply_wide(a.y, b.x), vec2(multiply_high(a.x, b.x), 0u));
    let other = add_i64(multiply_wide(a.x, b.y), vec2(middle.x, 0u));
    return add_i64(add_i64(multiply_wide(a.y, b.y), vec2(middle.y, 0u)), vec2(other.y, 0u));
}

fn bitwise_and_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a & b; }
fn bitwise_or_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }
fn bitwise_xor_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a ^ b; }
fn bitwise_not_i64(x: vec2<u32>) -> vec2<u32> { return ~x; }

// A word cannot be shifted by 32, so the bits that cross between the words move in two steps.
fn shift_left_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let by = b.x & 31u;
    let near = vec2(a.x << by, (a.y << by) | ((a.x >> 1u) >> (31u - by)));
    return select(vec2(0u), select(near, vec2(0u, near.x), b.x >= 32u), (b.y == 0u) & (b.x < 64u));
}

fn shift_right_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let count = select(63u, min(b.x, 63u), b.y == 0u);
    let by = count & 31u;
    let near = vec2((a.x >> by) | ((a.y << 1u) << (31u - by)), bitcast<u32>(bitcast<i32>(a.y) >> by));
    return select(near, vec2(near.y, sign_word(a.y)), count >= 32u);
}

// The quotient and then the remainder of magnitudes up to 2^63, for a divisor that is not 0. Long
// division takes a bit at a time, and is left out where both numbers fit a word.
fn divide_u64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    let is_short = (a.y | b.y) == 0u;
    let short = a.x / max(b.x, 1u);
    var quotient = select(a, vec2(short, 0u), is_short);
    var rest = vec2(select(0u, a.x - short * b.x, is_short), 0u);
    for (var left = select(64u, 0u, is_short); left > 0u; left--) {
        rest = vec2((rest.x << 1u) | (quotient.y >> 31u), (rest.y << 1u) | (rest.x >> 31u));
        let fits = !lt_u64(rest, b);
        rest = select(rest, sub_i64(rest, b), fits);
        quotient = vec2((quotient.x << 1u) | u32(fits), (quotient.y << 1u) | (quotient.x >> 31u));
    }
    return vec4(quotient, rest);
}

// The quotient, rounded towards 0 or else down, and then the remainder that goes with it.
fn divide_i64(a: vec2<u32>, b: vec2<u32>, floors: bool) -> vec4<u32> {
    let sizes = divide_u64(abs_i64(a), abs_i64(b));
    let quotient = negated_if(sizes.xy, is_negative_i64(a ^ b));
    let rest = negated_if(sizes.zw, is_negative_i64(a));
    let steps_down = floors & to_bool_i64(rest) & is_negative_i64(a ^ b);
    let both = select(vec4(quotient, rest), vec4(sub_i64(quotient, vec2(1u, 0u)), add_i64(rest, b)), steps_down);
    return select(vec4(0u), both, to_bool_i64(b));
}
fn trunc_divide_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return divide_i64(a, b, false).xy; }
fn fmod_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return divide_i64(a, b, false).zw; }
fn floor_divide_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return divide_i64(a, b, true).xy; }
fn remainder_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return divide_i64(a, b, true).zw; }

fn pow_i64(base: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
    var result = vec2(1u, 0u);
    var square = base;
    var rest = abs_i64(exponent);
    while to_bool_i64(rest) {
        result = mul_i64(result, select(vec2(1u, 0u), square, (rest.x & 1u) != 0u));
        square = mul_i64(square, square);
        rest = vec2((rest.x >> 1u) | (rest.y << 31u), rest.y >> 1u);
    }
    return select(result, vec2(0u), is_negative_i64(exponent) & ne_i64(abs_i64(base), vec2(1u, 0u)));
}

// Stein's algorithm, which needs no division. Each of its steps takes a bit off one of the two.
fn gcd_i64(first: vec2<u32>, second: vec2<u32>) -> vec2<u32> {
    var a = abs_i64(first);
    var b = abs_i64(second);
    var twos = 0u;
    while to_bool_i64(a) & to_bool_i64(b) {
        twos += ~(a.x | b.x) & 1u;
        if (a.x & b.x & 1u) != 0u {
            if lt_u64(a, b) { b = sub_i64(b, a); } else { a = sub_i64(a, b); }
        }
        a = halved_if_even(a);
        b = halved_if_even(b);
    }
    return shift_left_i64(a | b, vec2(twos, 0u));
}
fn halved_if_even(x: vec2<u32>) -> vec2<u32> { return select(vec2((x.x >> 1u) | (x.y << 31u), x.y >> 1u), x, (x.x & 1u) != 0u); }

fn to_bool_i64(x: vec2<u32>) -> bool { return (x.x | x.y) != 0u; }
fn to_int32_i64(x: vec2<u32>) -> i32 { return low_word_i64(x); }
fn to_int64_bool(x: bool) -> vec2<u32> { return vec2(u32(x), 0u); }
fn to_int64_i32(x: i32) -> vec2<u32> { return vec2(bitcast<u32>(x), sign_word(bitcast<u32>(x))); }
fn fits_int32_i64(x: vec2<u32>) -> bool { return x.y == sign_word(x.x); }

// The nearest int32. An index that does not fit stays out of range, on the same side.
fn saturate_i64(x: vec2<u32>) -> i32 { return bitcast<i32>(select(0x7FFFFFFFu ^ sign_word(x.y), x.x, fits_int32_i64(x))); }

// Rounds once, to the nearest. The leading 30 bits decide that, if the last of them also stands
// for all that follow.
fn to_float32_i64(x: vec2<u32>) -> f32 {
    let size = abs_i64(x);
    let zeros = select(countLeadingZeros(size.y), 32u + countLeadingZeros(size.x), size.y == 0u);
    let top = shift_left_i64(size, vec2(zeros, 0u));
    let mantissa = shift_to_nearest((top.y >> 2u) | u32(((top.y & 3u) | top.x) != 0u), 6u);
    return bitcast<f32>(select(0u, ((189u - zeros) << 23u) + mantissa, zeros < 64u) | (x.y & 0x80000000u));
}

// Like `to_int32_f32`, this saturates, and NaN gives 0.
fn to_int64_f32(x: f32) -> vec2<u32> {
    let exponent = magnitude(x) >> 23u;
    let mantissa = (magnitude(x) & 0x7FFFFFu) | 0x800000u;
    let small = vec2(mantissa >> min(150u - exponent, 31u), 0u);
    let size = select(small, shift_left_i64(vec2(mantissa, 0u), vec2(exponent - 150u, 0u)), exponent > 150u);
    let limit = select(vec2(0xFFFFFFFFu, 0x7FFFFFFFu), vec2(0u, 0x80000000u), signbit_f32(x));
    return select(select(limit, vec2(0u), isnan_f32(x)), negated_if(size, signbit_f32(x)), exponent < 190u);
}
