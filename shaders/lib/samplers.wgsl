// Draws by rejection. Each attempt takes blocks of its own from the element's stream, so a result
// depends on no other element. The chance that all of a loop's attempts fail is below 1e-30.

fn most_attempts() -> u32 { return opaque(72u); }

// Uniform on (0, 1).
fn random_level_f32(words: vec2<u32>) -> f32 { return min(fine_fraction(words), 0.99999994); }
fn random_level_f64(words: vec2<u32>) -> vec2<u32> { return word_fraction(words.y | 1u, words.x); }

// For a shape of at least 1, by the method of Marsaglia and Tsang (2000). With t = z / sqrt(9 d), their bound
// is 3 d times what log(1 + t) has beyond its third power. For a small t that must come from the series.
fn random_gamma_T(key_low: i32, key_high: i32, counter: i32, shape: T) -> T {
    let d = T`held(shape - 1 / 3)`;
    if T`not (shape >= 1 and isfinite(shape))` {
        return T`nan`;
    }
    let spread = T`(1 / 3) / sqrt(d)`;
    var t = T`0`;
    for (var attempt = 0u; attempt < most_attempts(); attempt++) {
        let radius = random_level_T(threefry_block(key_low, key_high, counter, 3u * attempt));
        let angle = random_level_T(threefry_block(key_low, key_high, counter, 3u * attempt + 1u));
        let level = random_level_T(threefry_block(key_low, key_high, counter, 3u * attempt + 2u));
        let z = T`sqrt(-2 * log(radius)) * cos(2 * pi * angle)`;
        t = T`held(z * spread)`;
        var bound = T`polynomial(t, 0, 0, -1/12, 1/15, -1/18, 1/21, -1/24)`;
        if T`abs(t) > by_width(2**-4, 2**-8)` {
            bound = T`(log1p(t) - polynomial(t, 0, 1, -1/2, 1/3)) / (3 * t * t)`;
        }
        if T`t > -1 and level < exp(z * z * bound)` {
            break;
        }
    }
    let root = T`held(1 + t)`;
    return T`d * root * root * root if t < -0.25 else d + held(d * polynomial(t, 0, 3, 3, 1))`;
}

// Binomial draws for p <= 1/2. With p = 0 they are Poisson's, and `trials` is not used.

// For a mean below 10: the successes whose waits fit into the trials.
fn count_by_waiting_core_T(key_low: i32, key_high: i32, counter: i32, mean: T, trials: T, p: T) -> T {
    let is_poisson = is_zero_T(p);
    let rate = T`mean if is_poisson else -log1p(-p)`;
    var left = T`1 if is_poisson else trials`;
    var count = 0u;
    for (; count < most_attempts(); count++) {
        let wait = T`-log1p(-{random_level_T(threefry_block(key_low, key_high, counter, count))}) / rate`;
        left = T`left - (wait if is_poisson else maximum(ceil(wait), 1))`;
        if T`not left >= 0` {
            break;
        }
    }
    return counted_T(count);
}

// Hormann's transformed rejection (BTRS, 1993). A count is held as its offset from the mean's whole part,
// and the binomial probability as two of Poisson's, so that nothing cancels however large the mean is.
fn count_by_rejection_core_T(key_low: i32, key_high: i32, counter: i32, mean: T, trials: T, p: T) -> T {
    let whole = T`floor(mean)`;
    let fraction = T`held(mean - whole)`;
    let deviation = T`sqrt(mean * (1 - p))`;
    let b = T`1.15 + 2.53 * deviation`;
    let a = T`0.0248 * b + 0.01 * p - 0.0873`;
    let height = T`(2.83 + 5.1 / b) * deviation`;
    var offset = T`floor(fraction + p)`;  // The first turn only measures the mode.
    var at_mode = T`0`;
    var wanted = T`0`;
    for (var attempt = 0u; attempt < most_attempts(); attempt++) {
        let excess = T`held(offset - fraction)`;
        let count = T`held(whole + offset)`;
        var surprise = T`0`;
        for (var side = 0u; side < select(steps_T(2u, 2u), 1u, is_zero_T(p)); side++) {
            let own = T`mean if {side == 0u} else trials - mean`;
            let terms = T`poisson_surprise(count if {side == 0u} else trials - count, own, excess if {side == 0u} else -excess, own)`;
            surprise = T`surprise + terms[0] + terms[1]`;
        }
        if attempt == 0u {
            at_mode = surprise;
        } else if T`count >= 0 and (count <= trials or is_zero(p)) and wanted <= exp(at_mode - surprise)` {
            return count;
        }
        let words = threefry_block(key_low, key_high, counter, 2u * attempt);
        let edge = T`0.5 * random_level(words)`;
        let steepness = T`a / edge`;
        let distance = T`(steepness + steepness + b) * (0.5 - edge)`;
        offset = T`floor((distance if {(words.y & 1u) == 0u} else -distance) + (fraction + 0.5))`;
        wanted = T`{random_level_T(threefry_block(key_low, key_high, counter, 2u * attempt + 1u))} * height / (steepness / edge + b)`;
    }
    return whole;
}

fn random_count_core_T(key_low: i32, key_high: i32, counter: i32, mean: T, trials: T, p: T) -> T {
    if T`not (mean > 0 and isfinite(mean))` {
        return T`0`;
    }
    if T`mean < 10` {
        return count_by_waiting_core_T(key_low, key_high, counter, mean, trials, p);
    }
    return count_by_rejection_core_T(key_low, key_high, counter, mean, trials, p);
}

fn random_poisson_T(key_low: i32, key_high: i32, counter: i32, rate: T) -> T {
    return T`random_count_core(key_low, key_high, counter, rate, 0, 0)`;
}
fn random_binomial_T(key_low: i32, key_high: i32, counter: i32, trials: T, chance: T) -> T {
    let p = T`maximum(minimum(chance, held(1 - chance)), 0)`;
    let count = T`random_count_core(key_low, key_high, counter, held(trials * p), trials, p)`;
    return T`trials - count if chance > 0.5 else count`;
}
