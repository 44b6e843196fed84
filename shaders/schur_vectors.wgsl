// An invocation finds one eigenvector of a triangular matrix by back substitution, and takes it to the
// basis as it goes. `work` is as schur.wgsl left it. A column of `out` has what is left of the
// right-hand side on top of the vector, which ends with norm 1 and its largest element real.
{% import "entry.wgsl" as entry with context %}

var<storage, read> work: array<C>;
var<storage, read_write> out: array<C>;

fn run(thread: u32) {
    let n = params.n;
    let corner = thread / n * 2u * n * n;
    let column = corner + thread % n;
    // Of a real matrix's conjugate pair, the second vector is the conjugate of the first.
    let height = imag_C(work[column + thread % n * n]);
    let is_second = params.is_real != 0u && T`height < 0`;
    let own = thread % n - u32(is_second);
    let eigenvalue = work[corner + own * n + own];
    let least = T`maximum(eps * largest_part_C(eigenvalue), tiny / eps / eps)`;
    for (var done = 0u; done <= own; done++) {
        let j = own - done;
        let apart = C`eigenvalue - work[{corner + j * n + j}]`;
        let divisor = C`from_real(least) if {lt_T(largest_part_C(apart), least)} else apart`;
        let solved = C`1 if {done == 0u} else out[{column + j * n}] / divisor`;
        // Where eigenvalues nearly repeat the elements grow fast, so all are scaled down.
        let twos = -max(exponent_C(solved), 0);
        let x = times_power_of_two_C(solved, twos);
        for (var i = 0u; i < j + n; i++) {
            let row = select(n + i - j, i, i < j) * n;
            let before = C`0 if {done == 0u} else times_power_of_two(out[{column + row}], twos)`;
            out[column + row] = C`before + work[{corner + row + j}] * x`;
        }
    }
    var largest = T`0`;
    var peak = n;
    for (var row = n; row < 2u * n; row++) {
        let size = abs_C(out[column + row * n]);
        peak = select(peak, row, T`size > largest`);
        largest = maximum_T(largest, size);
    }
    let twos = -exponent_T(largest);
    let phase = C`conj(times_power_of_two(out[{column + peak * n}], twos))`;
    let is_real = params.is_real != 0u && is_zero_T(height);
    // Many equal terms would all round the same way, so the sum is compensated.
    var squares = T`0`;
    var excess = T`0`;
    for (var row = n; row < 2u * n; row++) {
        let turned = C`times_power_of_two(out[{column + row * n}], twos) * phase`;
        let element = C`from_real(real(turned)) if {is_real || row == peak} else conj(turned) if is_second else turned`;
        out[column + row * n] = element;
        let term = T`apart(squared_size_C(element) - excess)`;
        let sum = T`apart(squares + term)`;
        excess = T`apart(sum - squares) - term`;
        squares = sum;
    }
    let norm = sqrt_T(squares);
    for (var row = n; row < 2u * n; row++) {
        out[column + row * n] = over_real_C(out[column + row * n], norm);
    }
}

{{ entry.per_thread() }}
