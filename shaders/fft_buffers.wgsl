{# What the Fourier kernels share: buffers of complex numbers, and a table of roots of unity. #}
{% import "entry.wgsl" as entry with context %}
{% if number == "c128" %}
{{ entry.quads() }}
alias Element = Quad;
{% elif wide_words %}
alias Element = u64;
fn unpack(element: Element) -> N { return vec2(u32(element), u32(element >> 32u)); }
fn pack(z: N) -> Element { return u64(z.x) | (u64(z.y) << 32u); }
{% else %}
alias Element = N;
fn unpack(element: Element) -> N { return element; }
fn pack(z: N) -> Element { return z; }
{% endif %}

var<storage, read> source: array<Element>;
var<storage, read> roots: array<Element>;
var<storage, read_write> out: array<Element>;

fn conjugated_if(z: N, is_wanted: bool) -> N { return select(z, conj_N(z), is_wanted); }
fn times_minus_i(z: N) -> N { return T`complex(imag_C(z), -real_C(z))`; }

// exp(-2 pi i turn / period), for a turn below the period. The table holds the first half.
fn root(turn: u32) -> N {
    let mirrored = params.period - turn;
    return conjugated_if(unpack(roots[min(turn, mirrored)]), mirrored < turn);
}

fn scaled(z: N) -> N {
    return times_real_N(z, {{ "vec2(params.scale, params.scale_word1)" if number == "c128" else "bitcast<f32>(params.scale)" }});
}

// A real row of even length, read as half as many complex numbers, has a transform that mixes those
// of its even and its odd elements. From that at k and at its mirror image, this gives two terms
// whose sum is twice the row's own frequency k. With `is_to_real` it goes the other way.
fn real_terms(at_k: N, mirrored: N, k: u32, is_to_real: bool, conjugates: bool) -> array<N, 2> {
    let is_real = is_to_real && k == 0u; // As a real row's first and last frequencies are.
    let a = conjugated_if(N`from_real(real(at_k)) if is_real else at_k`, conjugates);
    let b = conjugated_if(N`from_real(real(mirrored)) if is_real else mirrored`, !conjugates);
    return array<N, 2>(N`a + b`, N`(a - b) * {conjugated_if(times_minus_i(root(k)), is_to_real)}`);
}
