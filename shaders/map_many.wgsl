// One elementwise formula over {{ slots }} sets of float32 tensors, laid end to end in the grid. One invocation
// takes four neighbouring elements of one set. Only its loads and stores depend on the set, so the
// formula is compiled once. An input that is a number is the output which replaces it in place.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{% for kind in inputs %}
{% set n = loop.index0 %}
var<private> supplied{{ n }}: vec4<u32>;
{% if kind == "single" %}
var<storage, read> input{{ n }}: array<u32>;
{% elif kind in ("whole", "matrix") %}
{% for slot in range(slots) %}
var<storage, read> input{{ n }}_{{ slot }}: array<{{ "Quad" if kind == "whole" else "u32" }}>;
{% endfor %}
{% endif %}
{% endfor %}
{% for n in range(outputs) %}
{% for slot in range(slots) %}
var<storage, read_write> output{{ n }}_{{ slot }}: array<Quad>;
{% endfor %}
{% endfor %}
{{ accessors }}

{% macro in_each_slot() %}
{% for slot in range(slots) %}
    {{ "} else " if slot }}if thread < params.end{{ slot }} {
        let at = thread{{ " - params.end%d" % (slot - 1) if slot }};
{{ caller(slot) }}
{% endfor %}
    }
{% endmacro %}

fn run(thread: u32) {
{% for kind in inputs %}
{% if kind == "single" %}
    supplied{{ loop.index0 }} = vec4(input{{ loop.index0 }}[params.offset{{ loop.index0 }}]);
{% elif kind == "shared" %}
    supplied{{ loop.index0 }} = vec4(params.input{{ loop.index0 }}_0);
{% endif %}
{% endfor %}
{% call(slot) in_each_slot() %}
{% for kind in inputs %}
{% set n, name = loop.index0, "input%d_%d" % (loop.index0, slot) %}
{% if kind == "constant" %}
        supplied{{ n }} = vec4(params.{{ name }});
{% elif kind == "whole" %}
        supplied{{ n }} = unpack({{ name }}[at]);
{% elif kind == "matrix" %}
        let flat{{ n }} = min(vec4(4u * at) + vec4(0u, 1u, 2u, 3u), vec4(params.last{{ slot }}));
        let rows{{ n }} = flat{{ n }} / params.{{ name }}_columns;
        let places{{ n }} = rows{{ n }} * params.{{ name }}_down + (flat{{ n }} - rows{{ n }} * params.{{ name }}_columns) * params.{{ name }}_across;
        supplied{{ n }} = vec4({% for lane in "xyzw" %}{{ name }}[params.{{ name }}_offset + places{{ n }}.{{ lane }}], {% endfor %});
{% elif kind is number %}
        supplied{{ n }} = unpack(output{{ kind }}_{{ slot }}[at]);
{% endif %}
{% endfor %}
{% endcall %}
    let words = formula(0u);
{% call(slot) in_each_slot() %}
{% for n in range(outputs) %}
        output{{ n }}_{{ slot }}[at] = pack(vec4({% for lane in range(4) %}words[{{ 4 * n + lane }}], {% endfor %}));
{% endfor %}
{% endcall %}
}
{{ entry.per_thread() }}
