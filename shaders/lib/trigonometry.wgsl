// Trigonometry, from series. The built-in functions need only be right to 2^-11, and only near 0.

// A word of a stream that is 32 zeros and then the bits of 2 / pi. A table in an array would be
// shorter, but indexing one takes Mesa 22 ten times as long to compile as all the rest of a sine.
fn two_over_pi_word(number: u32) -> u32 {
    let four = select(vec4(0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u), vec4(0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu), (number & 4u) != 0u);
    let two = select(four.xy, four.zw, (number & 2u) != 0u);
    return select(two.x, two.y, (number & 1u) != 0u);
}

// 32 bits of that stream, from `position` on.
fn two_over_pi(position: u32) -> u32 {
    let shift = position % 32u;
    return (two_over_pi_word(position / 32u) << shift) | ((two_over_pi_word(position / 32u + 1u) >> 1u) >> (31u - shift));
}

// |x| as (rest, n), where |x| = rest + n pi / 2 modulo 2 pi. Integers keep it exact at any size.
fn quarter_turns(x: f32) -> vec2<f32> {
    let mantissa = (magnitude(x) & 0x7FFFFFu) | 0x800000u;
    let position = u32(max(exponent_of(x), 0) + 6);
    let middle = two_over_pi(position + 32u);
    let carry = multiply_high(mantissa, two_over_pi(position + 64u));
    let low = mantissa * middle + carry;
    let high = mantissa * two_over_pi(position) + multiply_high(mantissa, middle) + u32(low < carry) + (low >> 31u);
    let turns = (high + 0x20000000u) >> 30u;
    let fraction = f32(i32(high - (turns << 30u))) + f32(i32(low)) / 4294967296.0;
    let reduced = vec2(fraction * (1.57079632679 / 1073741824.0), f32(turns));
    return select(reduced, vec2(abs_f32(x), 0.0), magnitude(x) < 0x3F490FDBu);
}

// sin(|x| + extra pi / 2).
fn shifted_sine(x: f32, extra: u32) -> f32 {
    let reduced = quarter_turns(x);
    let turns = u32(reduced.y) + extra;
    let t = reduced.x * reduced.x;
    let sine = reduced.x - reduced.x * t * (1.0 / 6.0 - t * (1.0 / 120.0 - t * (1.0 / 5040.0 - t / 362880.0)));
    let cosine = 1.0 - t * (0.5 - t * (1.0 / 24.0 - t * (1.0 / 720.0 - t * (1.0 / 40320.0 - t / 3628800.0))));
    let size = select(sine, cosine, (turns & 1u) != 0u);
    return select(not_a_number(), select(size, neg_f32(size), (turns & 2u) != 0u), isfinite_f32(x));
}

fn sin_f32(x: f32) -> f32 { return shifted_sine(x, select(0u, 2u, signbit_f32(x))); }
fn cos_f32(x: f32) -> f32 { return shifted_sine(x, 1u); }
fn tan_f32(x: f32) -> f32 { return sin_f32(x) / cos_f32(x); }

fn atan2_f32(y: f32, x: f32) -> f32 {
    let smaller = min(magnitude(x), magnitude(y));
    let larger = max(magnitude(x), magnitude(y));
    let ratio = select(select(from_bits(smaller) / from_bits(larger), 1.0, smaller == larger), 0.0, smaller == 0u);
    let far = ratio > 0.41421356;
    let z = select(ratio, (ratio - 1.0) / (ratio + 1.0), far);
    let t = z * z;
    let tail = 1.0 / 9.0 - t * (1.0 / 11.0 - t * (1.0 / 13.0 - t * (1.0 / 15.0 - t / 17.0)));
    var angle = z - z * t * (1.0 / 3.0 - t * (0.2 - t * (1.0 / 7.0 - t * tail))) + select(0.0, 0.78539816340, far);
    angle = select(angle, 1.57079632679 - angle, magnitude(y) > magnitude(x));
    angle = select(angle, 3.14159265359 - angle, signbit_f32(x));
    return select(copysign_f32(angle, y), not_a_number(), larger > 0x7F800000u);
}

fn atan_f32(x: f32) -> f32 { return atan2_f32(x, 1.0); }
fn asin_f32(x: f32) -> f32 { return atan2_f32(x, sqrt_f32((1.0 - x) * (1.0 + x))); }
fn acos_f32(x: f32) -> f32 { return atan2_f32(sqrt_f32((1.0 - x) * (1.0 + x)), x); }
