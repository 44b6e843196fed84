{# A team is `params.team` invocations of one workgroup, a power of two, that share one unit of work.
   A workgroup holds several teams. Their members are neighbours or, if `interleaved`, take turns,
   whichever makes neighbouring invocations load neighbouring words. Without `cooperates`, each
   invocation is a team by itself, and there is no barrier. See kernels/teams.py. #}
{% import "entry.wgsl" as entry with context %}
{% set size = "params.team" if cooperates else "1u" %}

{# Calls `run(unit, rank, is_real)`. A team past the last unit repeats it, so that it reaches every
   barrier, and must store nothing. #}
{% macro per_team() %}
{% if cooperates %}
var<private> member: u32;
var<private> own_rank: u32;

{% if subgroups %}
var<private> subgroup_width: u32;

// Members are numbered by their subgroups, which need not follow `local_invocation_index`.
@compute @workgroup_size({{ workgroup }})
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) width: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let index = subgroup * width + lane;
    subgroup_width = width;
{% else %}
@compute @workgroup_size({{ workgroup }})
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) index: u32) {
{% endif %}
    let teams = {{ workgroup }}u / params.team;
    let unit = (params.first_group + id.x) * teams + index {{ "% teams" if interleaved else "/ params.team" }};
    member = index;
    own_rank = index {{ "/ teams" if interleaved else "% params.team" }};
    run(min(unit, params.units - 1u), own_rank, unit < params.units);
}
{% else %}
@compute @workgroup_size({{ workgroup }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let unit = params.first_group * {{ workgroup }}u + id.x;
    if unit < params.units {
        run(unit, 0u, true);
    }
}
{% endif %}
{% endmacro %}

{# Defines `name(value)`, which gives every member the team's values joined by `function`, in a tree
   whose shape depends on the team's size alone. With `subgroups`, the tree's last levels are
   shuffles, which need no barrier. It is the same tree, so no subgroup's size changes a bit. That is
   only for members that are neighbours, and a `type` that is a scalar or a vector. #}
{% macro joining(name, type, function) %}
{% if cooperates %}
var<workgroup> {{ name }}_shares: array<{{ type }}, {{ workgroup }}>;

{% macro levels(narrowest) %}
    {{ name }}_shares[member] = value;
    for (var width = params.team / 2u; width >= {{ narrowest }}; width /= 2u) {
        workgroupBarrier();
        if own_rank < width {
            {{ name }}_shares[member] = {{ function }}({{ name }}_shares[member], {{ name }}_shares[member + width * spacing]);
        }
    }
    workgroupBarrier();
{% endmacro %}
fn {{ name }}(value: {{ type }}) -> {{ type }} {
    let spacing = {{ "%du / params.team" % workgroup if interleaved else "1u" }};
{% if subgroups %}
    // So many members share a subgroup. Each subgroup joins the last of the shares for itself.
    let together = min(subgroup_width, params.team);
    let place = own_rank & (together - 1u);
    var joined = value;
    if together < params.team {
    {{ levels("2u * together") | indent }}
        let first = member - own_rank + place;
        joined = {{ function }}({{ name }}_shares[first], {{ name }}_shares[first + together]);
        workgroupBarrier();
    }
    for (var width = together / 2u; width > 0u; width /= 2u) {
        joined = {{ function }}(joined, subgroupShuffleXor(joined, width));
    }
    return subgroupShuffle(joined, (member - place) & (subgroup_width - 1u));
{% else %}
{{ levels("1u") }}
    let joined = {{ name }}_shares[member - own_rank * spacing];
    workgroupBarrier();
    return joined;
{% endif %}
}
{% else %}
fn {{ name }}(value: {{ type }}) -> {{ type }} { return value; }
{% endif %}
{% endmacro %}
