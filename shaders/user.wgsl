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
    let word = select(0u, wt_in{{ loop.index0 }}(entry, select(0u, at{{ " - params.first_thread" if cut_inputs[loop.index0] }}, valid))[0], valid);
    return {{ "word != 0u" if type == "bool" else "bitcast<%s>(word)" % type }};
}
{% endfor %}
{% for type in output_types %}
var<storage, read_write> wt_out{{ loop.index0 }}: array<{{ "atomic<%s>" % type if source.outputs[loop.index0] in source.atomic else type }}>;
fn wt_place{{ loop.index0 }}(at: u32) -> u32 {
    let size = params.out{{ loop.index0 }}_size;
    return select(params.out{{ loop.index0 }}_spare, wt_entry * size + at{{ " - params.first_thread" if cut_outputs[loop.index0] }}, at < size);
}
{% endfor %}

// The user's header.
{{ source.header }}

fn wt_body(wt_entry: u32, i: u32{{ ", workgroup_index: u32, local_index: u32" if source.workgroup_size }}) {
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
    wt_body(entry, first{{ " + member, first / %du, member" % workgroup if source.workgroup_size }});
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
