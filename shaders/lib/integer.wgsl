// Integer, boolean and index arithmetic. It wraps at 32 bits, and division by zero gives 0.

fn add_i32(a: i32, b: i32) -> i32 { return a + b; }
fn sub_i32(a: i32, b: i32) -> i32 { return a - b; }
fn mul_i32(a: i32, b: i32) -> i32 { return a * b; }
fn neg_i32(x: i32) -> i32 { return 0 - x; }
fn abs_i32(x: i32) -> i32 { return select(x, 0 - x, x < 0); }
fn sign_i32(x: i32) -> i32 { return clamp(x, -1, 1); }
fn relu_i32(x: i32) -> i32 { return max(x, 0); }
fn maximum_i32(a: i32, b: i32) -> i32 { return max(a, b); }
fn minimum_i32(a: i32, b: i32) -> i32 { return min(a, b); }
fn eq_i32(a: i32, b: i32) -> bool { return a == b; }
fn ne_i32(a: i32, b: i32) -> bool { return a != b; }
fn lt_i32(a: i32, b: i32) -> bool { return a < b; }
fn le_i32(a: i32, b: i32) -> bool { return a <= b; }
fn same_i32(a: i32, b: i32) -> bool { return a == b; }
fn bitwise_and_i32(a: i32, b: i32) -> i32 { return a & b; }
fn bitwise_or_i32(a: i32, b: i32) -> i32 { return a | b; }
fn bitwise_xor_i32(a: i32, b: i32) -> i32 { return a ^ b; }
fn bitwise_not_i32(x: i32) -> i32 { return ~x; }
fn shift_left_i32(a: i32, b: i32) -> i32 { return select(0, a << u32(b), u32(b) < 32u); }
fn shift_right_i32(a: i32, b: i32) -> i32 { return a >> min(u32(b), 31u); }

// Through magnitudes, since `%` on negative operands is wrong on OpenGL and on NVIDIA.
fn trunc_divide_i32(a: i32, b: i32) -> i32 {
    let size = i32(u32(abs_i32(a)) / max(u32(abs_i32(b)), 1u));
    return select(select(size, 0 - size, (a ^ b) < 0), 0, b == 0);
}
fn fmod_i32(a: i32, b: i32) -> i32 { return select(a - b * trunc_divide_i32(a, b), 0, b == 0); }
fn rounds_down(a: i32, b: i32) -> bool { return (fmod_i32(a, b) != 0) & ((a ^ b) < 0); }
fn floor_divide_i32(a: i32, b: i32) -> i32 { return trunc_divide_i32(a, b) - i32(rounds_down(a, b)); }
fn remainder_i32(a: i32, b: i32) -> i32 { return fmod_i32(a, b) + select(0, b, rounds_down(a, b)); }

fn pow_i32(base: i32, exponent: i32) -> i32 {
    var result = 1;
    var square = base;
    for (var rest = u32(abs_i32(exponent)); rest > 0u; rest >>= 1u) {
        result *= select(1, square, (rest & 1u) != 0u);
        square *= square;
    }
    return select(result, 0, (exponent < 0) & (abs_i32(base) != 1));
}

fn gcd_i32(a: i32, b: i32) -> i32 {
    var pair = vec2(u32(abs_i32(a)), u32(abs_i32(b)));
    while pair.y != 0u { pair = vec2(pair.y, pair.x % pair.y); }
    return i32(pair.x);
}

fn logical_and_bool(a: bool, b: bool) -> bool { return a & b; }
fn logical_or_bool(a: bool, b: bool) -> bool { return a | b; }
fn logical_not_bool(x: bool) -> bool { return !x; }
fn add_bool(a: bool, b: bool) -> bool { return a | b; }
fn mul_bool(a: bool, b: bool) -> bool { return a & b; }
fn maximum_bool(a: bool, b: bool) -> bool { return a | b; }
fn minimum_bool(a: bool, b: bool) -> bool { return a & b; }
fn eq_bool(a: bool, b: bool) -> bool { return a == b; }
fn ne_bool(a: bool, b: bool) -> bool { return a != b; }
fn lt_bool(a: bool, b: bool) -> bool { return !a & b; }
fn le_bool(a: bool, b: bool) -> bool { return !a | b; }
fn same_bool(a: bool, b: bool) -> bool { return a == b; }

// An index below -size stays negative, and so out of range.
fn wrap_index_i32(index: i32, size: i32) -> i32 { return index + select(0, size, index < 0); }

fn row_number_i32(index: i32, size: i32, first_row: i32, dropped: i32) -> i32 {
    return select(dropped, first_row + index, u32(index) < u32(size));
}

// Extends a row-major index by one axis. It becomes -1, and stays so, if any axis is out of range.
fn join_index_i32(outer: i32, index: i32, size: i32) -> i32 {
    let wrapped = wrap_index_i32(index, size);
    return select(-1, outer * size + wrapped, (outer >= 0) & (u32(wrapped) < u32(size)));
}
fn in_range_i32(index: i32, size: i32) -> bool { return u32(index) < u32(size); }
