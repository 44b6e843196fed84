// Counter-based random numbers: each element is a pure function of a 64-bit key and its counter.

fn mix_round(x: vec2<u32>, rotation: u32) -> vec2<u32> {
    let sum = x.x + x.y;
    return vec2(sum, ((x.y << rotation) | (x.y >> (32u - rotation))) ^ sum);
}
fn odd_rounds(x: vec2<u32>) -> vec2<u32> { return mix_round(mix_round(mix_round(mix_round(x, 13u), 15u), 26u), 6u); }
fn even_rounds(x: vec2<u32>) -> vec2<u32> { return mix_round(mix_round(mix_round(mix_round(x, 17u), 29u), 16u), 24u); }

// Threefry-2x32 with 20 rounds (Salmon et al., 2011). An element that needs more bits takes more blocks.
fn threefry(key_low: i32, key_high: i32, counter: i32) -> vec2<u32> { return threefry_block(key_low, key_high, counter, 0u); }
fn threefry_block(key_low: i32, key_high: i32, counter: i32, block: u32) -> vec2<u32> {
    let a = u32(key_low);
    let b = u32(key_high);
    let c = a ^ b ^ 0x1BD11BDAu;
    var x = vec2(u32(counter) + a, block + b);
    x = odd_rounds(x) + vec2(b, c + 1u);
    x = even_rounds(x) + vec2(c, a + 2u);
    x = odd_rounds(x) + vec2(a, b + 3u);
    x = even_rounds(x) + vec2(b, c + 4u);
    return odd_rounds(x) + vec2(c, a + 5u);
}

fn unit_interval(word: u32) -> f32 { return f32(word >> 8u) / 16777216.0; }
fn fine_fraction(words: vec2<u32>) -> f32 { return (f32(words.x) + (f32(words.y >> 9u) + 0.5) / 8388608.0) / 4294967296.0; }

fn random_uniform_i32(key_low: i32, key_high: i32, counter: i32) -> f32 {
    return unit_interval(threefry(key_low, key_high, counter).x);
}

// The same draw, but below 2^-12 it goes on with further random bits and is never 0. Otherwise an
// event of any smaller probability would still happen once in 2^24 draws.
fn random_fine_uniform_i32(key_low: i32, key_high: i32, counter: i32) -> f32 {
    let words = threefry(key_low, key_high, counter);
    return select(unit_interval(words.x), fine_fraction(words), words.x < 0x100000u);
}

// The Box-Muller transform.
fn random_normal_i32(key_low: i32, key_high: i32, counter: i32) -> f32 {
    let words = threefry(key_low, key_high, counter);
    let radius = sqrt_f32(-2.0 * log_f32((f32(words.x) + 1.0) / 4294967296.0));
    return radius * cos_f32(6.28318530718 * unit_interval(words.y));
}

// The same three in float64. The fine draw keeps the first 53 bits that count, of all 64.
fn word_fraction(low: u32, high: u32) -> vec2<u32> {
    return round_ext(normalised(vec4(low, high, 0x40000000u, 0u)) & ~vec4(0x7FFu, 0u, 0u, 0u));
}
fn random_uniform64_i32(key_low: i32, key_high: i32, counter: i32) -> vec2<u32> {
    let words = threefry(key_low, key_high, counter);
    return word_fraction(words.y & ~0x7FFu, words.x);
}
fn random_fine_uniform64_i32(key_low: i32, key_high: i32, counter: i32) -> vec2<u32> {
    return random_level_f64(threefry(key_low, key_high, counter));
}
fn random_normal64_i32(key_low: i32, key_high: i32, counter: i32) -> vec2<u32> {
    let level = random_fine_uniform64_i32(key_low, key_high, counter);
    let words = threefry_block(key_low, key_high, counter, 1u);
    return f64`sqrt(-2 * log(level)) * cos(2 * pi * {word_fraction(words.y, words.x)})`;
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

// MurmurHash3's finalizer: a permutation of words in which every bit affects every other.
fn avalanche(word: u32) -> u32 {
    let first = (word ^ (word >> 16u)) * 0x85EBCA6Bu;
    let second = (first ^ (first >> 13u)) * 0xC2B2AE35u;
    return second ^ (second >> 16u);
}

// Where a random permutation of [0, size) takes `item`. Each stream has a permutation of its own, so
// items 0 to k - 1 give a sample without replacement, at a cost that does not depend on the size.
//
// This is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). Each round pairs the items
// off at random, and a coin decides whether a pair trades places.
fn random_place_i32(key_low: i32, key_high: i32, stream: i32, item: i32, size: i32) -> i32 {
    var seed = threefry(key_low, key_high, stream);
    var at = u32(item);
    for (var turn = 0u; turn < 48u; turn++) {
        seed += vec2(0x9E3779B9u, 0x7F4A7C15u);
        let total = multiply_high(avalanche(seed.x), u32(size));
        let partner = total - at + select(0u, u32(size), total < at);
        at = select(at, partner, avalanche(avalanche(seed.y) + max(at, partner)) < 0x80000000u);
    }
    return i32(at);
}

fn random_place_i64(key_low: i32, key_high: i32, item: vec2<u32>, size: vec2<u32>) -> vec2<u32> {
    var seed = threefry(key_low, key_high, 0);
    var at = item;
    for (var turn = 0u; turn < 48u; turn++) {
        seed += vec2(0x9E3779B9u, 0x7F4A7C15u);
        let total = multiply_high_u64(vec2(avalanche(seed.x ^ seed.y), avalanche(seed.x)), size);
        let partner = add_i64(sub_i64(total, at), select(vec2(0u), size, lt_u64(total, at)));
        let pair = maximum_i64(at, partner);
        at = select(at, partner, avalanche(avalanche(avalanche(seed.y) + pair.x) + pair.y) < 0x80000000u);
    }
    return at;
}
