// A real row of even length, read as `params.middle` complex numbers, has a transform that mixes
// those of its even and its odd elements. This turns that into the row's own first `middle + 1`
// frequencies, or those back into it if `params.is_to_real`. One invocation takes the frequencies
// k and `middle - k` of one row, which depend on each other alone.
{% import "entry.wgsl" as entry with context %}
{% include "fft_buffers.wgsl" %}

fn run(thread: u32) {
    let is_to_real = params.is_to_real != 0u;
    let row = thread / (params.middle / 2u + 1u);
    let k = thread - row * (params.middle / 2u + 1u);
    let mirrored = params.middle - k;
    let first = params.offset + row * params.outer_stride;
    let conjugates = params.conjugates != 0u;
    var a = unpack(source[first + k * params.stride]);
    var b = unpack(source[first + select(mirrored, 0u, k == 0u && !is_to_real) * params.stride]);
    if is_to_real && k == 0u { // A real row's first and last frequencies are real.
        a = from_real_N(real_N(a));
        b = from_real_N(real_N(b));
    }
    a = conjugated_if(a, conjugates && is_to_real);
    b = conjugated_if(b, !(conjugates && is_to_real));
    let even = N`a + b`;
    let odd = N`(a - b) * {conjugated_if(times_minus_i(root(k)), is_to_real)}`;
    let width = params.middle + u32(!is_to_real);
    for (var side = 0u; side < opaque(2u); side++) {
        let place = select(k, mirrored, side == 1u);
        if place < width {
            let z = scaled(N`even + (-odd if {side == 1u} else odd)`);
            out[row * width + place] = pack(conjugated_if(z, (side == 1u) != (conjugates && !is_to_real)));
        }
    }
}
{{ entry.per_thread() }}
