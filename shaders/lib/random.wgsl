// Counter-based random numbers: each element is a pure function of a 64-bit key and its counter.

fn mix_round(x: vec2<u32>, rotation: u32) -> vec2<u32> {
    let sum = x.x + x.y;
    return vec2(sum, ((x.y << rotation) | (x.y >> (32u - rotation))) ^ sum);
}
fn odd_rounds(x: vec2<u32>) -> vec2<u32> { return mix_round(mix_round(mix_round(mix_round(x, 13u), 15u), 26u), 6u); }
fn even_rounds(x: vec2<u32>) -> vec2<u32> { return mix_round(mix_round(mix_round(mix_round(x, 17u), 29u), 16u), 24u); }

// Threefry-2x32 with 20 rounds (Salmon et al., 2011).
fn threefry(key_low: i32, key_high: i32, counter: i32) -> vec2<u32> {
    let a = u32(key_low);
    let b = u32(key_high);
    let c = a ^ b ^ 0x1BD11BDAu;
    var x = vec2(u32(counter) + a, b);
    x = odd_rounds(x) + vec2(b, c + 1u);
    x = even_rounds(x) + vec2(c, a + 2u);
    x = odd_rounds(x) + vec2(a, b + 3u);
    x = even_rounds(x) + vec2(b, c + 4u);
    return odd_rounds(x) + vec2(c, a + 5u);
}

fn unit_interval(word: u32) -> f32 { return f32(word >> 8u) / 16777216.0; }

fn random_uniform_i32(key_low: i32, key_high: i32, counter: i32) -> f32 {
    return unit_interval(threefry(key_low, key_high, counter).x);
}

// The same draw, but below 2^-12 it goes on with further random bits and is never 0. Otherwise an
// event of any smaller probability would still happen once in 2^24 draws.
fn random_fine_uniform_i32(key_low: i32, key_high: i32, counter: i32) -> f32 {
    let words = threefry(key_low, key_high, counter);
    let fine = (f32(words.x) + (f32(words.y >> 9u) + 0.5) / 8388608.0) / 4294967296.0;
    return select(unit_interval(words.x), fine, words.x < 0x100000u);
}

// The Box-Muller transform.
fn random_normal_i32(key_low: i32, key_high: i32, counter: i32) -> f32 {
    let words = threefry(key_low, key_high, counter);
    let radius = sqrt_f32(-2.0 * log_f32((f32(words.x) + 1.0) / 4294967296.0));
    return radius * cos_f32(6.28318530718 * unit_interval(words.y));
}

// In [0, range), where 0 stands for 2^32. It scales 64 random bits, so the bias is below 2^-32.
fn random_below_i32(key_low: i32, key_high: i32, counter: i32, range: i32) -> i32 {
    let words = threefry(key_low, key_high, counter);
    let carry = multiply_high(words.y, u32(range));
    let scaled = multiply_high(words.x, u32(range)) + u32(words.x * u32(range) + carry < carry);
    return i32(select(scaled, words.x, range == 0));
}

// In [0, range), where 0 stands for 2^64. A range near that is met less evenly, as in PyTorch.
fn random_below_i64(key_low: i32, key_high: i32, counter: i32, range: vec2<u32>) -> vec2<u32> {
    let bits = threefry(key_low, key_high, counter).yx;
    return select(bits, multiply_high_u64(bits, range), to_bool_i64(range));
}
