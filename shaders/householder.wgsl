// A Householder reflection, as LAPACK's larfg and larf make and apply it. It takes the line of a
// matrix at `start` to a real multiple of its first axis, stores its vector in the line's place, and
// reflects `lines` other lines. Each of the four stages is a set of independent items, and a
// chunk is every `chunks`th element of a line. A large matrix takes a dispatch for each stage. For a
// small one, an invocation runs every item of every stage, for `steps` reflections down the diagonal.
{% import "entry.wgsl" as entry with context %}

var<storage, read_write> a: array<N>;
var<storage, read_write> taus: array<N>;
var<storage, read_write> partials: array<N>;

struct Reflection { start: u32, length: u32, first_line: u32, lines: u32, tau: u32, room: u32 }

{# Declares the sum of the caller's `term` for each `i`. Equal terms, as a constant column has, round
   the same way at each step of a long sum, so it is taken in runs of 32. #}
{% macro sum(name, type, start, end, step) %}
    var {{ name }} = {{ type }}`0`;
    var recent = {{ name }};
    var count = 0u;
    for (var i = {{ start }}; i < {{ end }}; i += {{ step }}) {
{{ caller() }}        recent = {{ type }}`recent + term`;
        count++;
        if count % 32u == 0u || i + {{ step }} >= {{ end }} {
            {{ name }} = {{ type }}`{{ name }} + recent`;
            recent = {{ type }}`0`;
        }
    }
{%- endmacro %}

// A chunk's largest size, and its sum of squares at that scale. The first element is kept apart.
fn measure(r: Reflection, chunk: u32) {
    let first = select(chunk, params.chunks, chunk == 0u);
    var largest = T`0`;
    for (var i = first; i < r.length; i += params.chunks) {
        largest = T`maximum(largest, largest_part_N(a[{r.start + i * params.stride}]))`;
    }
    let twos = -exponent_T(largest);
{% call sum("squares", "T", "first", "r.length", "params.chunks") %}
        let term = T`squared_size_N(times_power_of_two(a[{r.start + i * params.stride}], twos))`;
{% endcall +%}
    partials[r.room + 2u * chunk + 1u] = from_real_N(largest);
    partials[r.room + 2u * chunk + 2u] = from_real_N(squares);
    if chunk == 0u {
        partials[r.room] = a[r.start];
    }
}

fn make_vector(r: Reflection, chunk: u32) {
    let given = partials[r.room];
    var largest = T`abs(imag_N(given))`;
    for (var n = 0u; n < params.chunks; n++) {
        largest = T`maximum(largest, real_N(partials[{r.room + 2u * n + 1u}]))`;
    }
    let twos = T`exponent(maximum(largest, abs(real_N(given))))`;
    let alpha = times_power_of_two_N(given, -twos);
{% call sum("squares", "T", "0u", "params.chunks", "1u") %}
        let gap = exponent_T(real_N(partials[r.room + 2u * i + 1u])) - twos;
        let term = times_power_of_two_T(real_N(partials[r.room + 2u * i + 2u]), 2 * gap);
{% endcall +%}
    let is_needed = T`not largest < tiny`;
    let beta = T`-copysign(sqrt(squares + squared_size_N(alpha)), real_N(alpha))`;
    let pivot = N`alpha - from_real({beta})`;
    let inverse = over_real_N(conj_N(pivot), squared_size_N(pivot));
    for (var i = select(chunk, params.chunks, chunk == 0u); i < r.length; i += params.chunks) {
        let at = r.start + i * params.stride;
        a[at] = N`times_power_of_two(a[at], {-twos}) * inverse if is_needed else 0`;
    }
    if chunk == 0u {
        a[r.start] = N`from_real(times_power_of_two_T(beta, twos)) if is_needed else given`;
        taus[r.tau] = N`-over_real(pivot, beta) if is_needed else 0`;
    }
}

// A reflection from the right takes the conjugate of the vector and of tau.
fn oriented(x: N) -> N { return N`conj(x) if {params.from_right != 0u} else x`; }
fn vector_at(r: Reflection, i: u32) -> N { return oriented(N`1 if {i == 0u} else a[{r.start + i * params.stride}]`); }

fn project(r: Reflection, chunk: u32, line: u32) {
{% call sum("total", "N", "chunk", "r.length", "params.chunks") %}
        let term = N`conj({vector_at(r, i)}) * a[{r.first_line + line * params.across + i * params.along}]`;
{% endcall +%}
    partials[r.room + chunk * r.lines + line] = total;
}

fn reflect_chunk(r: Reflection, chunk: u32, line: u32) {
    let tau = oriented(taus[r.tau]);
    if is_zero_N(tau) {
        return;
    }
{% call sum("total", "N", "0u", "params.chunks", "1u") %}
        let term = partials[r.room + i * r.lines + line];
{% endcall +%}
    let weight = N`conj(tau) * total`;
    for (var i = chunk; i < r.length; i += params.chunks) {
        let at = r.first_line + line * params.across + i * params.along;
        a[at] = N`a[at] - {vector_at(r, i)} * weight`;
    }
}

fn run_item(r: Reflection, stage: u32, item: u32) {
    if stage == 0u {
        measure(r, item);
    } else if stage == 1u {
        make_vector(r, item);
    } else {
        // Neighbouring items take neighbouring elements.
        let chunk = select(item / r.lines, item % params.chunks, params.along == 1u);
        let line = select(item % r.lines, item / params.chunks, params.along == 1u);
        if stage == 2u {
            project(r, chunk, line);
        } else {
            reflect_chunk(r, chunk, line);
        }
    }
}

fn run(thread: u32) {
    let matrix = thread / params.items;
    for (var k = 0u; k < params.steps; k++) {
        let corner = matrix * params.size + k * (params.along + params.across);
        let r = Reflection(
            corner + params.start,
            params.length - k,
            corner + params.first_line,
            params.lines - k,
            matrix * params.tau_count + params.tau + k,
            matrix * params.room,
        );
        for (var stage = params.first_stage; stage < params.end_stage; stage++) {
            let count = params.chunks * select(1u, r.lines, stage > 1u);
            for (var item = thread % params.items; item < count; item += params.items) {
                run_item(r, stage, item);
            }
        }
    }
}

{{ entry.per_thread() }}
