// The frame round a user's kernel. One invocation runs the body for one `i` of one batch entry.
// Its subscripts were rewritten to these functions: out of range, a read gives 0 and a write goes
// to a spare element, so no entry can reach another's data. A tensor that is cut is only ever
// subscripted with `i`, and its buffer starts at the first thread's element.
//
// The body may use barriers, so the entry, the scalars and the workgroup's number must be provably
// uniform. A private variable never is, so in the body a parameter hides `wt_entry`.
{% import "entry.wgsl" as entry with context %}
{{ accessors }}
var<private> wt_entry: u32;

{% for type in operand_types %}
fn wt_read{{ loop.index0 }}(entry: u32, at: u32) -> {{ type }} {
    let valid = at < params.in{{ loop.index0 }}_size;
    let words = wt_in{{ loop.index0 }}(entry, select(0u, at{{ " - params.first_thread" if cut_inputs[loop.index0] }}, valid));
{% if type.startswith("vec") %}
    return select({{ type }}(0u), {{ type }}({% for n in range(type[3] | int) %}words[{{ n }}], {% endfor %}), valid);
{% else %}
    let word = select(0u, words[0], valid);
    return {{ "word != 0u" if type == "bool" else "bitcast<%s>(word)" % type }};
{% endif %}
}
{% endfor %}
{% for type in output_types %}
{% set buffer = "wt_out%d" % loop.index0 %}
{% if source.outputs[loop.index0] in source.summed %}
var<storage, read_write> {{ buffer }}: array<atomic<u32>>;
// See kernels/exact_sums.py. Each thread passes on the carries that its own additions cause.
fn wt_add{{ loop.index0 }}(at: u32, value: f32) {
    let size = params.out{{ loop.index0 }}_size;
    let first = (wt_entry * size + at) * {{ limbs + 1 }}u;
    let bits = bitcast<u32>(value);
    let is_negative = bits >> 31u;
    let exponent = (bits >> 23u) & 0xffu;
    let fraction = bits & 0x7fffffu;
    if at >= size || (bits << 1u) == 0u {
        return;
    }
    if exponent == 0xffu {
        atomicOr(&{{ buffer }}[first + {{ limbs }}u], select(3u, 1u << is_negative, fraction == 0u));
        return;
    }
    let mantissa = fraction | (u32(exponent != 0u) << 23u);
    let place = max(exponent, 1u) - 1u;
    let limb = place >> 5u;
    var low = mantissa << (place & 31u);
    var rest = (mantissa >> 1u) >> (31u - (place & 31u));
    if is_negative != 0u {
        rest = 0u - rest - u32(low != 0u);
        low = 0u - low;
    }
    rest += u32(atomicAdd(&{{ buffer }}[first + limb], low) > ~low);
    // A loop here would spend the iterations that Mesa 22 allows the body's own.
{% for step in range(1, limbs) %}
    if rest == 0u || limb + {{ step }}u == {{ limbs }}u {
        return;
    }
    rest = u32(atomicAdd(&{{ buffer }}[first + limb + {{ step }}u], rest) > ~rest) - (rest >> 31u);
{% endfor %}
}
{% else %}
var<storage, read_write> {{ buffer }}: array<{{ "atomic<%s>" % type if source.outputs[loop.index0] in source.atomic else type }}>;
fn wt_place{{ loop.index0 }}(at: u32) -> u32 {
    let size = params.out{{ loop.index0 }}_size;
    return select(params.out{{ loop.index0 }}_spare, wt_entry * size + at{{ " - params.first_thread" if cut_outputs[loop.index0] }}, at < size);
}
{% endif %}
{% endfor %}

// The user's header.
{{ source.header }}

fn wt_body(
    wt_entry: u32, i: u32,
    {{ "workgroup_index: u32, local_index: u32," if source.workgroup_size }}
    {{ "global_id: vec3<u32>, grid_dims: vec3<u32>," if source.has_grid }}
    {{ "workgroup_id: vec3<u32>, local_id: vec3<u32>," if source.has_grid and source.workgroup_size }}
) {
{% for name in source.inputs %}
    let {{ name }}_size = params.in{{ loop.index0 }}_size;
{% endfor %}
{% for name in source.outputs %}
    let {{ name }}_size = params.out{{ loop.index0 }}_size;
{% endfor %}
{% for name in source.scalars %}
    let {{ name }} = wt_read{{ source.inputs | length + loop.index0 }}(wt_entry, 0u);
{% endfor %}
// The user's body.
{{ source.body }}
}

{% if source.has_grid %}
fn wt_id(index: u32, dims: vec3<u32>) -> vec3<u32> {
    let row = index / dims.x;
    return vec3(index % dims.x, row % dims.y, row / dims.y);
}
{% endif %}

{% if source.workgroup_size %}
// WGSL promises that workgroup memory starts as zeros, but Mesa leaves old contents in it.
fn wt_clear(wt_member: u32) {
{% for statement in clearing %}
    {{ statement }}
{% endfor %}
    workgroupBarrier();
}

fn run(group: u32, member: u32) {
    wt_clear(member);
    let thread = group * {{ workgroup }}u;
{% else %}
fn run(thread: u32) {
{% endif %}
    let entry = thread / params.threads_each;
    let first = thread - entry * params.threads_each{{ " + params.first_thread" if in_pieces }};
    wt_entry = entry;
{% if source.has_grid %}
    let dims = vec3(params.grid_x, params.grid_y, params.grid_z);
{% endif %}
{% if source.has_grid and source.workgroup_size %}
    let tile = vec3<u32>({{ source.tile | join(", ") }});
    let index = first / {{ workgroup }}u;
    let tile_id = wt_id(index, dims / tile);
    let local = wt_id(member, tile);
    let id = tile_id * tile + local;
    wt_body(entry, id.x + dims.x * (id.y + dims.y * id.z), index, member, id, dims, tile_id, local);
{% elif source.has_grid %}
    wt_body(entry, first, wt_id(first, dims), dims);
{% else %}
    wt_body(entry, first{{ " + member, first / %du, member" % workgroup if source.workgroup_size }});
{% endif %}
{% if source.reports_cut %}
    // Once Mesa 22 has used up its iterations, every later loop ends after one.
    var turns = 0u;
    for (; turns < params.zero + 2u; turns++) {}
    if turns < 2u {
        wt_out{{ output_types | length - 1 }}[entry] = 1;
    }
{% endif %}
}
{{ entry.per_group() if source.workgroup_size else entry.per_thread() }}
