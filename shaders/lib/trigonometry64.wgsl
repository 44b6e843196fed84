// Trigonometry of float64, worked out as in exponential64.wgsl.

// A word of a stream that is 64 zeros and then the bits of 2 / pi.
fn two_over_pi_long_word(number: u32) -> u32 {
    var four = vec4(0u);
    switch number / 4u {
        case 0u: { four = vec4(0x00000000u, 0x00000000u, 0xA2F9836Eu, 0x4E441529u); }
        case 1u: { four = vec4(0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u); }
        case 2u: { four = vec4(0xFE5163ABu, 0xDEBBC561u, 0xB7246E3Au, 0x424DD2E0u); }
        case 3u: { four = vec4(0x06492EEAu, 0x09D1921Cu, 0xFE1DEB1Cu, 0xB129A73Eu); }
        case 4u: { four = vec4(0xE88235F5u, 0x2EBB4484u, 0xE99C7026u, 0xB45F7E41u); }
        case 5u: { four = vec4(0x3991D639u, 0x835339F4u, 0x9C845F8Bu, 0xBDF9283Bu); }
        case 6u: { four = vec4(0x1FF897FFu, 0xDE05980Fu, 0xEF2F118Bu, 0x5A0A6D1Fu); }
        case 7u: { four = vec4(0x6D367ECFu, 0x27CB09B7u, 0x4F463F66u, 0x9E5FEA2Du); }
        case 8u: { four = vec4(0x7527BAC7u, 0xEBE5F17Bu, 0x3D0739F7u, 0x8A5292EAu); }
        default: { four = vec4(0x6BFB5FB1u, 0x1F8D5D08u, 0x56033046u, 0xFC7B6BABu); }
    }
    let two = select(four.xy, four.zw, (number & 2u) != 0u);
    return select(two.x, two.y, (number & 1u) != 0u);
}

// |x| as rest + n pi / 2 modulo 2 pi, with n in the low bits of the rest's last word. The mantissa is
// multiplied by the 192 bits of the stream that matter: earlier ones would add only whole turns. The
// product's top 128 bits leave 64 for the rest, even of the float64 that is nearest to a multiple.
fn quarter_turns_f64(x: vec2<u32>) -> vec4<u32> {
    let size = extend_f64(abs_f64(x));
    let mantissa = shift_right_u64(size.xy, 11u);
    let position = u32(max(exponent_ext(size), 0) + 9);
    let shift = position % 32u;
    var later = 0u;
    var carry = vec2(0u);
    var top = vec4(0u);
    for (var step = 0u; step < opaque(7u); step++) {
        let earlier = two_over_pi_long_word(position / 32u + 6u - step);
        let word = select((earlier << shift) | ((later >> 1u) >> (31u - shift)), 0u, step == 0u);
        let low = add_i64(multiply_wide(mantissa.x, word), vec2(carry.x, 0u));
        carry = add_i64(add_i64(multiply_wide(mantissa.y, word), vec2(low.y, 0u)), vec2(carry.y, 0u));
        top = vec4(top.yzw, low.x);
        later = earlier;
    }
    let turns = (top.w + 0x20000000u) >> 30u;
    let high = extend_i64(vec2(top.z, top.w - (turns << 30u)));
    let fraction = add_ext(high, normalised(vec4(top.xy, 0x40000000u, 0u)));
    return select(ext`fraction * (pi / 2**63)` | vec4(0u, 0u, 0u, turns), size, lt_f64(abs_f64(x), f64`pi / 4`));
}

// The sine and the cosine, for |x| <= pi / 4.
fn sin_near_zero_ext(x: vec4<u32>) -> vec4<u32> {
    let t = round_ext(ext`x * x`);
    let tail = f64`t * polynomial(t,
        -1/factorial(3), 1/factorial(5), -1/factorial(7), 1/factorial(9), -1/factorial(11), 1/factorial(13),
        -1/factorial(15), 1/factorial(17))`;
    return ext`x * (1 + extend_f64(tail))`;
}
fn cos_near_zero_ext(x: vec4<u32>) -> vec4<u32> {
    let square = ext`x * x`;
    let t = round_ext(square);
    let tail = f64`t * t * polynomial(t,
        1/factorial(4), -1/factorial(6), 1/factorial(8), -1/factorial(10), 1/factorial(12), -1/factorial(14),
        1/factorial(16), -1/factorial(18))`;
    return ext`1 - times_power_of_two(square, {-1}) + extend_f64(tail)`;
}

// The sine of what `quarter_turns_f64` gives, plus `extra` quarter turns.
fn shifted_sine_ext(reduced: vec4<u32>, extra: u32) -> vec4<u32> {
    let turns = reduced.w + extra;
    let rest = vec4(reduced.xyz, reduced.w & 0x80000000u);
    let size = select(sin_near_zero_ext(rest), cos_near_zero_ext(rest), (turns & 1u) != 0u);
    return select(size, neg_ext(size), (turns & 2u) != 0u);
}
fn periodic_result(x: vec2<u32>, result: vec4<u32>) -> vec2<u32> { return unless_nan(x, x, isinf_f64(x), round_ext(result)); }
fn sin_f64(x: vec2<u32>) -> vec2<u32> { return periodic_result(x, shifted_sine_ext(quarter_turns_f64(x), 2u * (x.y >> 31u))); }
fn cos_f64(x: vec2<u32>) -> vec2<u32> { return periodic_result(x, shifted_sine_ext(quarter_turns_f64(x), 1u)); }

fn tan_f64(x: vec2<u32>) -> vec2<u32> {
    let reduced = quarter_turns_f64(x);
    let rest = vec4(reduced.xyz, (reduced.w ^ x.y) & 0x80000000u);
    let sine = sin_near_zero_ext(rest);
    let cosine = cos_near_zero_ext(rest);
    let is_odd = (reduced.w & 1u) != 0u;
    return periodic_result(x, ext`(-cosine if is_odd else sine) / (sine if is_odd else cosine)`);
}

fn atan2_f64(y: vec2<u32>, x: vec2<u32>) -> vec2<u32> {
    let is_steep = lt_u64(abs_f64(x), abs_f64(y));
    let shorter = abs_f64(select(y, x, is_steep));
    let longer = abs_f64(select(x, y, is_steep));
    let small = extend_f64(f64`0 if isinf(longer) and isfinite(shorter) else shorter`);
    let large = extend_f64(f64`1 if is_zero(longer) else longer`);
    let is_far = is_smaller_ext(ext`large * 0.41421356`, small);
    let z = ext`(small - large if is_far else small) / (small + large if is_far else large)`;
    let t = round_ext(ext`z * z`);
    let tail = f64`t * polynomial(t,
        -1/3, 1/5, -1/7, 1/9, -1/11, 1/13, -1/15, 1/17, -1/19, 1/21, -1/23, 1/25, -1/27, 1/29, -1/31, 1/33,
        -1/35, 1/37, -1/39, 1/41, -1/43)`;
    var angle = ext`z + z * extend_f64(tail) + (pi / 4 if is_far else 0)`;
    angle = ext`pi / 2 - angle if is_steep else angle`;
    angle = ext`pi - angle if signbit_f64(x) else angle`;
    return unless_nan(y, x, false, copysign_f64(round_ext(angle), y));
}

fn atan_f64(x: vec2<u32>) -> vec2<u32> { return f64`atan2(x, 1)`; }
fn asin_f64(x: vec2<u32>) -> vec2<u32> { return f64`atan2(x, sqrt((1 - x) * (1 + x)))`; }
fn acos_f64(x: vec2<u32>) -> vec2<u32> { return f64`atan2(sqrt((1 - x) * (1 + x)), x)`; }
