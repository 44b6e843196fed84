// Turns the transform of a real row's `params.middle` pairs into the row's own first `middle + 1`
// frequencies, or those back into it if `params.is_to_real`: see `real_terms`. One invocation takes
// the frequencies k and `middle - k` of one row, which depend on each other alone.
{% import "entry.wgsl" as entry with context %}
{% include "fft_buffers.wgsl" %}

fn run(thread: u32) {
    let is_to_real = params.is_to_real != 0u;
    let row = thread / (params.middle / 2u + 1u);
    let k = thread - row * (params.middle / 2u + 1u);
    let mirrored = params.middle - k;
    let first = params.offset + row * params.outer_stride;
    let at_k = unpack(source[first + k * params.stride]);
    let other = unpack(source[first + select(mirrored, 0u, k == 0u && !is_to_real) * params.stride]);
    let terms = real_terms(at_k, other, k, is_to_real, is_to_real && params.conjugates != 0u);
    let conjugates = params.conjugates != 0u && !is_to_real;
    let width = params.middle + u32(!is_to_real);
    for (var side = 0u; side < opaque(2u); side++) {
        let place = select(k, mirrored, side == 1u);
        if place < width {
            let z = scaled(N`terms[0] + (-terms[1] if {side == 1u} else terms[1])`);
            out[row * width + place] = pack(conjugated_if(z, (side == 1u) != conjugates));
        }
    }
}
{{ entry.per_thread() }}
