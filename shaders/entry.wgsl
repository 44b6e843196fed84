{# The parts that every shader shares. A long dispatch runs in pieces, so every entry point numbers
   its workgroups from `params.first_group`. #}

{# Calls `run(thread)` for each thread below `params.threads`, over a grid of any size. #}
{% macro per_thread() %}
@compute @workgroup_size({{ workgroup }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let thread = params.first_group * {{ workgroup }}u + id.x;
    if thread < params.threads {
        run(thread);
    }
}
{% endmacro %}

{# Like `per_thread`, below `params.used`, but deals the workgroups out in 16 stripes. lavapipe gives
   each core one run of the grid, and skewed work, such as a power law's, lies at one end of it. #}
{% macro per_thread_striped() %}
@compute @workgroup_size({{ workgroup }})
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) member: u32) {
    let group = params.first_group + id.x;
    let stripe = group / params.stripe_groups;
    let thread = ((group - stripe * params.stripe_groups) * 16u + stripe) * {{ workgroup }}u + member;
    if thread < params.used {
        run(thread);
    }
}
{% endmacro %}

{# Calls `run(group, member)` in whole workgroups, so that `run` may use barriers. #}
{% macro per_group() %}
@compute @workgroup_size({{ workgroup }})
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) member: u32) {
    run(params.first_group + id.x, member);
}
{% endmacro %}

{# `Quad` is four words as they lie in a buffer. #}
{% macro quads() %}
{% if wide_words %}
alias Quad = vec2<u64>;
fn unpack(quad: Quad) -> vec4<u32> {
    let low = vec2<u32>(quad);
    let high = vec2<u32>(quad >> vec2(32u));
    return vec4(low.x, high.x, low.y, high.y);
}
fn pack(words: vec4<u32>) -> Quad {
    return Quad(words.xz) | (Quad(words.yw) << vec2(32u));
}
{% else %}
alias Quad = vec4<u32>;
fn unpack(quad: Quad) -> vec4<u32> { return quad; }
fn pack(words: vec4<u32>) -> Quad { return words; }
{% endif %}
{% endmacro %}

{# `combine` on raw bits, and `combine_lanes` on an array of words, of which an int64 takes two. The
   array's type is written out, because naga takes an alias of an array for a type of its own, which
   strict compilers refuse. #}
{% macro combining(lanes) %}
{% set words = lanes * (2 if type == "i64" else 1) %}
{% if type == "i64" %}
fn combine(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return {{ combine }}_i64(a, b); }
fn combine_lanes(a: array<u32, {{ words }}>, b: array<u32, {{ words }}>) -> array<u32, {{ words }}> {
{% for n in range(0, words, 2) %}
    let pair{{ n }} = combine(vec2(a[{{ n }}], a[{{ n + 1 }}]), vec2(b[{{ n }}], b[{{ n + 1 }}]));
{% endfor %}
    return array<u32, {{ words }}>({% for n in range(0, words, 2) %}pair{{ n }}.x, pair{{ n }}.y, {% endfor %});
}
{% else %}
fn combine(a: u32, b: u32) -> u32 {
{% if type == "bool" %}
    return u32({{ combine }}_bool(a != 0u, b != 0u));
{% else %}
    return bitcast<u32>({{ combine }}_{{ type }}(bitcast<{{ type }}>(a), bitcast<{{ type }}>(b)));
{% endif %}
}
fn combine_lanes(a: array<u32, {{ words }}>, b: array<u32, {{ words }}>) -> array<u32, {{ words }}> {
    return array<u32, {{ words }}>({% for n in range(lanes) %}combine(a[{{ n }}], b[{{ n }}]), {% endfor %});
}
{% endif %}
{% endmacro %}

{# The value in each lane that `combine` leaves unchanged. #}
{% macro identities(lanes) %}
{% set words = lanes * (2 if type == "i64" else 1) %}
array<u32, {{ words }}>({{ ("params.identity, params.identity_high, " if type == "i64" else "params.identity, ") * lanes }})
{%- endmacro %}

{# Defines `running_total(value, member)`: the sum of the values of a whole workgroup, up to one's own. #}
{% macro counting() %}
var<workgroup> running_totals: array<u32, {{ workgroup }}>;

fn running_total(value: u32, member: u32) -> u32 {
    var total = value;
    for (var reach = 1u; reach < {{ workgroup }}u; reach *= 2u) {
        running_totals[member] = total;
        workgroupBarrier();
        if member >= reach {
            total += running_totals[member - reach];
        }
        workgroupBarrier();
    }
    return total;
}
{% endmacro %}
