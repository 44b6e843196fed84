// The classical orthogonal polynomials, from one recurrence: next = a p + w (b p - previous).
// In this form Chebyshev's and Legendre's are exact at 1 and -1, and Laguerre's at 0.

// The families are numbered as in wgtensor/special/polynomials.py: Chebyshev's T, U, V and W, the same
// shifted, then Legendre's, Laguerre's, and Hermite's H and He.
fn orthogonal_polynomial_T(number: i32, given: T, degree: T) -> T {
    let family = u32(number) % 12u;
    let is_chebyshev = family < 8u;
    let is_laguerre = family == 9u;
    let is_hermite = family >= 10u;
    // Past this size, any degree above 1 overflows, and the first is proportional to x.
    let bounded = T`copysign(minimum(abs(given), 2**-24 / tiny), given)`;
    let is_shifted = family / 4u == 1u;
    let x = T`held(held(bounded + bounded if is_shifted or {family == 10u} else bounded) - (1 if is_shifted else 0))`;
    let b = T`0 if is_hermite else 1 if is_laguerre else x`;
    var previous = T`x if {family % 4u == 0u} else 0 if {family % 4u == 1u} else 1 if {family % 4u == 2u} else -1`;
    var current = T`1`;
    var twos = 0;  // Kept apart, so that an overflow gives an infinity of the right sign.
    let count = u32(max(to_int32_T(degree), 0));
    for (var k = 0u; k < min(count, steps_T(1024u, 1024u)); k++) {
        var a = x;
        var w = counted_T(select(k << u32(family == 10u), 1u, is_chebyshev));
        if !is_chebyshev & !is_hermite {
            let inverse = T`held_quotient(1, counted({k + 1u}))`;
            w = T`held(w * inverse)`;
            a = T`held(1 - held(x * inverse)) if is_laguerre else x`;
        }
        let next = T`held(held(a * current) + held(w * held(held(b * current) - previous)))`;
        let shift = max(exponent_T(next), 0);
        previous = times_power_of_two_T(current, -shift);
        current = times_power_of_two_T(next, -shift);
        twos += shift;
    }
    let result = T`times_power_of_two(current, twos) * (given / bounded if given != bounded and {count > 0u} else 1)`;
    return T`0 if degree <= -1 else nan if isnan(degree) else result`;
}
