{# What scatter_tree and scatter_rows share. `order` lists the source's rows, sorted by `keys`. #}
{# `tree` is [blocks of all levels, columns]; a level's block joins `fanout` of the level below. #}
{% macro access(mode) %}
{% if lanes == 1 %}
var<storage, {{ mode }}> tree: array<u32>;
fn load_block(at: u32) -> array<u32, {{ lanes }}> { return array<u32, {{ lanes }}>(tree[at]); }
{% else %}
var<storage, {{ mode }}> tree: array<Quad>;
fn load_block(at: u32) -> array<u32, {{ lanes }}> {
{% for quad in range(lanes // 4) %}
    let q{{ quad }} = unpack(tree[at * {{ lanes // 4 }}u + {{ quad }}u]);
{% endfor %}
    return array<u32, {{ lanes }}>({% for n in range(lanes) %}q{{ n // 4 }}[{{ n % 4 }}], {% endfor %});
}
{% endif %}
{% endmacro %}

{% macro leaves() %}
var<storage, read> order: array<u32>;
fn load_leaf(place: u32, column: u32) -> array<u32, {{ lanes }}> {
    let position = order[place];
{% if skips %}
    if position == 0xFFFFFFFFu {
        return in_all_lanes(params.identity);
    }
{% endif %}
    return source(position, column * {{ lanes }}u);
}
{% endmacro %}
