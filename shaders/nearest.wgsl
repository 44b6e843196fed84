{# A search's best candidates so far, in order, in `places` registers. A candidate is a distance and
   an index, which breaks ties. The search keeps `kept` of them. #}
{% macro order() %}
fn precedes(a: vec2<u32>, b: vec2<u32>) -> bool { return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y)); }
{% endmacro %}

{% macro empty() %}
    // Spare registers come first and hold what nothing precedes, so the last is the one to beat.
    let spare = {{ places }}u - params.kept;
{% for n in range(places) %}
    var held{{ n }} = vec2(select(0xFFFFFFFFu, 0u, {{ n }}u < spare));
{% endfor %}
{% endmacro %}

{% macro load(buffer, first) %}
{% for n in range(places) %}
        held{{ n }} = select({{ buffer }}[{{ first }} + max({{ n }}u, spare) - spare], held{{ n }}, {{ n }}u < spare);
{% endfor %}
{% endmacro %}

{# Takes in `candidate`, if the condition holds and it is among the best. #}
{% macro offer(condition) %}
                if {{ condition }} & precedes(candidate, held{{ places - 1 }}) {
{% for n in range(places) %}
                    let before{{ n }} = precedes(candidate, held{{ n }});
{% endfor %}
{% for n in range(places - 1, 0, -1) %}
                    held{{ n }} = select(select(held{{ n }}, candidate, before{{ n }}), held{{ n - 1 }}, before{{ n - 1 }});
{% endfor %}
                    held0 = select(held0, candidate, before0);
                }
{% endmacro %}

{% macro store(buffer, first) %}
{% for n in range(places) %}
    if {{ n }}u >= spare {
        {{ buffer }}[{{ first }} + {{ n }}u - spare] = held{{ n }};
    }
{% endfor %}
{% endmacro %}
