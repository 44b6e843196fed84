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

{# The words in an element of `type`, and the type of its raw bits. #}
{% set width = {"i64": 2, "f64": 2, "c64": 2, "c128": 4}.get(type | default(""), 1) %}
{% set bits = "u32" if width == 1 else "vec%d<u32>" % width %}

{# The bits of element `n` in an array of words. #}
{% macro element(words, n) %}
{% if width == 1 %}{{ words }}[{{ n }}]{% else %}vec{{ width }}({% for word in range(width) %}{{ words }}[{{ n * width + word }}], {% endfor %}){% endif %}
{% endmacro %}

{# An element's words, each followed by a comma. #}
{% macro words_of(element) %}
{% if width == 1 %}{{ element }}, {% else %}{% for word in "xyzw"[:width] %}{{ element }}.{{ word }}, {% endfor %}{% endif %}
{% endmacro %}

{# `combine` on raw bits, and `combine_lanes` on an array of words. The array's type is written out,
   because naga takes an alias of an array for a type of its own, which strict compilers refuse. #}
{% macro combining(lanes) %}
{% set words = lanes * width %}
fn combine(a: {{ bits }}, b: {{ bits }}) -> {{ bits }} {
{% if width > 1 %}
    return {{ combine }}_{{ type }}(a, b);
{% elif type == "bool" %}
    return u32({{ combine }}_bool(a != 0u, b != 0u));
{% else %}
    return bitcast<u32>({{ combine }}_{{ type }}(bitcast<{{ type }}>(a), bitcast<{{ type }}>(b)));
{% endif %}
}
fn combine_lanes(a: array<u32, {{ words }}>, b: array<u32, {{ words }}>) -> array<u32, {{ words }}> {
{% for n in range(lanes) %}
    let lane{{ n }} = combine({{ element("a", n) }}, {{ element("b", n) }});
{% endfor %}
    return array<u32, {{ words }}>({% for n in range(lanes) %}{{ words_of("lane%d" % n) }}{% endfor %});
}
{% endmacro %}

{# The value in each lane that `combine` leaves unchanged. #}
{% macro identities(lanes) %}
array<u32, {{ lanes * width }}>({% for _ in range(lanes) %}params.identity, {% for word in range(1, width) %}params.identity_word{{ word }}, {% endfor %}{% endfor %})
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
