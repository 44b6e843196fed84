// One pass of Stockham's FFT over an array of shape (outer, length, inner), along its middle axis.
// Earlier passes have made transforms of `params.done` elements, and this one joins `params.radix`
// of those at a time. A *column* is the `params.radix` elements that meet, and no two columns share
// an element of `source` or of `out`.
//
// Without a `tile`, an invocation takes one column, which is one butterfly. With it, a workgroup
// takes some longer ones through several stages of butterflies in its own memory.
// If its columns are whole rows of a `kind` for real numbers, it does fft_real.wgsl's work too.
// An inverse transform is the conjugate of the forward transform of the conjugates.
{% import "entry.wgsl" as entry with context %}
{% include "fft_buffers.wgsl" %}

{# A loop, which is written out if its end is known. Emulated arithmetic is too long for that. #}
{% macro repeat(name, start, end) %}
{% if end is number %}
{% for count in range(start, end) %}
    { let {{ name }} = {{ count }}u;
{{ caller() }}    }
{% endfor %}
{% else %}
    for (var {{ name }} = {{ start }}u; {{ name }} < {{ end }}; {{ name }}++) {
{{ caller() }}    }
{% endif %}
{% endmacro %}

// Where a butterfly's elements come from and go to, and the first power of its twiddle factor.
struct Column { first: u32, gap: u32, first_out: u32, gap_out: u32, turn: u32 }

fn column_at(number: u32) -> Column {
    let per_line = params.length / params.radix;
    let line_place = number / params.inner;
    let beside = number - line_place * params.inner;
    let outer = line_place / per_line;
    let place = line_place - outer * per_line;
    let frequency = place % params.done;
    return Column(
        params.offset + outer * params.outer_stride + place * params.stride + beside * params.inner_stride,
        per_line * params.stride,
        (outer * params.length + (place - frequency) * params.radix + frequency) * params.inner + beside,
        params.done * params.inner,
        frequency * (params.period / (params.done * params.radix)),
    );
}

fn load(at: u32) -> N { return conjugated_if(unpack(source[at]), params.is_inverse != 0u); }

fn store(at: u32, value: N) {
    var z = value;
    if params.scales != 0u {
        z = scaled(z);
    }
    out[at] = pack(conjugated_if(z, params.is_inverse != 0u));
}

{% if tile %}
// Each stage reads one half and writes the other.
var<workgroup> slots: array<N, {{ 2 * tile }}>;
fn take(at: u32) -> N { return slots[at]; }
fn put(at: u32, z: N) { slots[at] = z; }
{% else %}
fn take(at: u32) -> N { return load(at); }
fn put(at: u32, z: N) { store(at, z); }
{% endif %}

{# Levels of sums and differences, which leave the results in bit-reversed order. #}
{% macro power_of_two(radix) %}
    let levels = firstTrailingBit(radix);
{% call repeat("level", 0, radix.bit_length() - 1 if radix else "levels") %}
{% call repeat("pair", 0, radix // 2 if radix else "radix / 2u") %}
        let gap = radix >> (level + 1u);
        let power = pair & (gap - 1u);
        let low = 2u * pair - power;
        var difference = N`v[low] - v[{low + gap}]`;
        v[low] = N`v[low] + v[{low + gap}]`;
        if 2u * power == gap {
            difference = times_minus_i(difference);
        }
{% if radix > 4 %}
        if 2u * power != gap && power != 0u {
            difference = N`difference * {root((power << level) * (params.period / radix))}`;
        }
{% endif %}
        v[low + gap] = difference;
{% endcall %}
{% endcall %}
{% call repeat("t", 0, radix or "radix") %}
        put(column.first_out + (reverseBits(t) >> (32u - levels)) * column.gap_out, v[t]);
{% endcall %}
{% endmacro %}

{# Results u and radix - u share the cosines of the sums, and the sines of the differences. #}
{% macro odd(radix) %}
{% set pairs = radix // 2 + 1 if radix else "radix / 2u + 1u" %}
    var total = v[0];
{% call repeat("t", 1, pairs) %}
        let difference = N`v[t] - v[{radix - t}]`;
        v[t] = N`v[t] + v[{radix - t}]`;
        v[radix - t] = times_minus_i(difference);
        total = N`total + v[t]`;
{% endcall %}
    put(column.first_out, total);
{% call repeat("u", 1, pairs) %}
        var cosines = v[0];
        var sines = N`0`;
{% call repeat("t", 1, pairs) %}
        let w = root(t * u % radix * (params.period / radix));
        cosines = N`cosines + times_real(v[t], real(w))`;
        sines = N`sines + times_real(v[{radix - t}], imag(w))`;
{% endcall %}
{% call repeat("side", 0, 2 if radix else "emulated_steps(2u)") %}
        let z = N`cosines + (-sines if {side == 0u} else sines)`;
        put(column.first_out + select(radix - u, u, side == 0u) * column.gap_out, z);
{% endcall %}
{% endcall %}
{% endmacro %}

{# `radix` is 0 if only the running shader knows it. #}
{% macro butterfly(radix) %}
    var v = array<N, {{ radix or largest_radix }}>();
{% call repeat("t", 0, radix or "radix") %}
        v[t] = take(column.first + t * column.gap);
{% endcall %}
    if column.turn != 0u {
{% call repeat("t", 1, radix or "radix") %}
        v[t] = N`v[t] * {root(t * column.turn)}`;
{% endcall %}
    }
{% if radix %}
{{ odd(radix) if radix is odd else power_of_two(radix) }}
{% else %}
    if radix % 2u == 1u {
{{ odd(0) }}
    } else {
{{ power_of_two(0) }}
    }
{% endif %}
{% endmacro %}

{% for radix in unrolled %}
fn butterfly{{ radix }}(column: Column) {
    let radix = {{ radix }}u;
{{ butterfly(radix) }}
}
{% endfor %}

fn butterfly(radix: u32, column: Column) {
{% if unrolled | length > 1 %}
    switch radix {
{% for radix in unrolled %}
        {{ "default" if loop.last else "case %du" % radix }}: { butterfly{{ radix }}(column); }
{% endfor %}
    }
{% elif unrolled %}
    butterfly{{ unrolled[0] }}(column);
{% else %}
{{ butterfly(0) }}
{% endif %}
}

{% if tile %}
// The column and the place in it for one of a tile's items. Neighbouring invocations take
// neighbouring columns if those lie side by side in the buffer, and else neighbouring places.
fn item_at(item: u32, places: u32, is_across: bool) -> vec2<u32> {
    let divisor = select(places, params.tile_columns, is_across);
    let both = vec2(item / divisor, item % divisor);
    return select(both, both.yx, is_across);
}

fn run(group: u32, member: u32) {
    let first_column = group * params.tile_columns;
    let columns = min(params.tile_columns, params.columns - first_column);
    let is_across = params.length / params.radix * params.inner > 1u;
    // The steps in `slots` from one column to the next, and from one place to the next.
    let steps = select(vec2(params.radix, 1u), vec2(1u, params.tile_columns), is_across);
    for (var item = member; item < {{ tile }}u; item += {{ workgroup }}u) {
        let at = item_at(item, params.radix, is_across);
        if at.x < columns && at.y < params.radix {
            let column = column_at(first_column + at.x);
{% if kind == "to_real" %}
            let at_k = unpack(source[column.first + at.y * column.gap]);
            let mirrored = unpack(source[column.first + (params.radix - at.y) * column.gap]);
            let terms = real_terms(at_k, mirrored, at.y, true, params.conjugates != 0u);
            slots[item] = N`conj(terms[0] + terms[1])`;
{% else %}
            slots[item] = load(column.first + at.y * column.gap);
{% endif %}
        }
    }
    var done = 1u;
    var side = 0u;
    // The stages' radices, four bits to each.
    for (var stages = params.stages; stages != 0u; stages >>= 4u) {
        workgroupBarrier();
        let radix = stages & 15u;
        let places = params.radix / radix;
        let spacing = params.period / (params.done * done * radix);
        for (var round = 0u; round < {{ tile // 2 // workgroup }}u; round++) {
            let at = item_at(round * {{ workgroup }}u + member, places, is_across);
            if at.x < columns && at.y < places {
                let frequency = at.y % done;
                let earlier = (first_column + at.x) / params.inner % params.done;
                let place_out = (at.y - frequency) * radix + frequency;
                butterfly(radix, Column(
                    side + at.x * steps.x + at.y * steps.y,
                    places * steps.y,
                    {{ tile }}u - side + at.x * steps.x + place_out * steps.y,
                    done * steps.y,
                    (earlier + frequency * params.done) * spacing,
                ));
            }
        }
        done *= radix;
        side = {{ tile }}u - side;
    }
    workgroupBarrier();
{% if kind == "from_real" %}
    let width = params.radix + 1u;
    for (var item = member; item < columns * width; item += {{ workgroup }}u) {
        let k = item % width;
        let row = side + item / width * params.radix;
        let terms = real_terms(slots[row + k % params.radix], slots[row + (params.radix - k) % params.radix], k, false, false);
        out[first_column * width + item] = pack(conjugated_if(scaled(N`terms[0] + terms[1]`), params.conjugates != 0u));
    }
{% else %}
    for (var item = member; item < {{ tile }}u; item += {{ workgroup }}u) {
        let at = item_at(item, params.radix, params.done * params.inner > 1u);
        if at.x < columns && at.y < params.radix {
            let column = column_at(first_column + at.x);
            store(column.first_out + at.y * column.gap_out, slots[side + at.x * steps.x + at.y * steps.y]);
        }
    }
{% endif %}
}
{{ entry.per_group() }}
{% else %}
fn run(thread: u32) {
    butterfly(params.radix, column_at(thread));
}
{{ entry.per_thread() }}
{% endif %}
