// Rounds each sum of `kernels/exact_sums.py` to the nearest float32, with ties to even.
{% import "entry.wgsl" as entry with context %}
var<storage, read> sums: array<u32>;
var<storage, read_write> results: array<u32>;

// The bits of a magnitude whose first nonzero limb is `high`, at `top`. `low` is the next limb, and
// `rest` is nonzero if any after that is.
fn rounded(top: u32, high: u32, low: u32, rest: u32) -> u32 {
    if top == 0u && high < 0x1000000u {
        return high;
    }
    let zeros = countLeadingZeros(high);
    let leading = (high << zeros) | ((low >> 1u) >> (31u - zeros));
    let mantissa = leading >> 8u;
    let breaks_tie = u32(((low << zeros) | rest | (mantissa & 1u)) != 0u);
    let goes_up = u32((leading & 0xffu) + breaks_tie > 0x80u);
    // The mantissa's leading bit adds the exponent's last 1, and a carry out of it another.
    return min(((32u * top + 8u - zeros) << 23u) + mantissa + goes_up, 0x7f800000u);
}

fn run(thread: u32) {
    let first = thread * {{ limbs + 1 }}u;
    let is_negative = sums[first + {{ limbs - 1 }}u] >> 31u;
    var carry = is_negative;
    var found = vec4(0u);
    var previous = 0u;
    var earlier = 0u;
    for (var limb = 0u; limb < {{ limbs }}u; limb++) {
        let word = (sums[first + limb] ^ (0u - is_negative)) + carry;
        carry &= u32(word == 0u);
        if word != 0u {
            found = vec4(limb, word, previous, earlier);
        }
        earlier |= previous;
        previous = word;
    }
    var bits = rounded(found.x, found.y, found.z, found.w) | (is_negative << 31u);
    let infinities = sums[first + {{ limbs }}u];
    if infinities != 0u {
        bits = select(0x7f800000u | ((infinities >> 1u) << 31u), 0x7fc00000u, infinities == 3u);
    }
    results[thread] = bits;
}
{{ entry.per_thread() }}
