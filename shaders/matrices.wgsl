{# Defines `name_at(entry, row, column)`: where an element of a strided batch of matrices lies. #}
{% macro addressing(name) %}
fn {{ name }}_at(entry: u32, row: u32, column: u32) -> u32 {
    return params.{{ name }}_offset + entry * params.{{ name }}_batch + row * params.{{ name }}_row + column * params.{{ name }}_column;
}
{% endmacro %}
