// The dtypes that take less than a word. `decode_t` turns the stored bits into the word that
// kernels compute with, and `encode_t` rounds or wraps such a word back. All of it is integer
// arithmetic, because drivers' own conversions may truncate, or flush float16's denormals.

// Element `at` of a buffer whose elements have `bits` bits, given the word that holds it.
fn stored_bits(word: u32, at: u32, bits: u32) -> u32 { return (word >> (at * bits % 32u)) & ((1u << bits) - 1u); }

fn decode_bool(bits: u32) -> u32 { return bits; }
fn encode_bool(word: u32) -> u32 { return word; }
fn decode_uint8(bits: u32) -> u32 { return bits; }
fn encode_uint8(word: u32) -> u32 { return word & 0xFFu; }
fn decode_int8(bits: u32) -> u32 { return bitcast<u32>(bitcast<i32>(bits << 24u) >> 24u); }
fn encode_int8(word: u32) -> u32 { return word & 0xFFu; }
fn decode_int16(bits: u32) -> u32 { return bitcast<u32>(bitcast<i32>(bits << 16u) >> 16u); }
fn encode_int16(word: u32) -> u32 { return word & 0xFFFFu; }

// x / 2^shift, to the nearest integer. Ties go to the even one.
fn shift_to_nearest(x: u32, shift: u32) -> u32 { return (x + (1u << (shift - 1u)) - 1u + ((x >> shift) & 1u)) >> shift; }

fn decode_bfloat16(bits: u32) -> u32 { return bits << 16u; }

// A NaN keeps the top of its payload, so that a copy changes no bit. If that is 0, it gets one.
fn encode_bfloat16(word: u32) -> u32 {
    let nan = (word >> 16u) | select(0u, 0x40u, (word & 0x7F0000u) == 0u);
    return select(shift_to_nearest(word, 16u), nan, (word & 0x7FFFFFFFu) > 0x7F800000u);
}

// The exponent's bias is 15 here and 127 in float32. A denormal counts steps of 2^-24.
fn decode_float16(bits: u32) -> u32 {
    let size = bits & 0x7FFFu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7C00u);
    let denormal = bitcast<u32>(f32(i32(size)) * 0x1p-24f);
    return select(normal, denormal, size < 0x400u) | ((bits & 0x8000u) << 16u);
}

fn encode_float16(word: u32) -> u32 {
    let size = word & 0x7FFFFFFFu;
    let normal = min(shift_to_nearest(size - 0x38000000u, 13u), 0x7C00u);
    let denormal = shift_to_nearest((size & 0x7FFFFFu) | 0x800000u, 126u - clamp(size >> 23u, 101u, 112u));
    let payload = (size >> 13u) & 0x3FFu;
    let nan = 0x7C00u | select(payload, 0x200u, payload == 0u);
    return select(select(normal, denormal, size < 0x38800000u), nan, size > 0x7F800000u) | ((word >> 16u) & 0x8000u);
}
