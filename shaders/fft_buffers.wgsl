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
