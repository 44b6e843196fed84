{# What scatter_tree and scatter_rows share. `order` lists the source's rows, sorted by `keys`. #}
{# `tree` is [blocks of all levels, columns]; a level's block joins `fanout` of the level below. #}
{% import "entry.wgsl" as entry with context %}
{% macro access(mode) %}
{% if lanes == 1 %}
var<storage, {{ mode }}> tree: array<u32>;
fn load_block(at: u32) -> array<u32, {{ words }}> { return array<u32, {{ words }}>({% for n in range(words) %}tree[at * {{ words }}u + {{ n }}u], {% endfor %}); }
{% else %}
var<storage, {{ mode }}> tree: array<Quad>;
fn load_block(at: u32) -> array<u32, {{ words }}> {
{% for quad in range(words // 4) %}
    let q{{ quad }} = unpack(tree[at * {{ words // 4 }}u + {{ quad }}u]);
{% endfor %}
    return array<u32, {{ words }}>({% for n in range(words) %}q{{ n // 4 }}[{{ n % 4 }}], {% endfor %});
}
{% endif %}
{% endmacro %}

{% macro leaves() %}
var<storage, read> order: array<u32>;
fn load_leaf(place: u32, column: u32) -> array<u32, {{ words }}> {
    let position = order[place];
{% if skips %}
    if position == 0xFFFFFFFFu {
        return {{ entry.identities(lanes) }};
    }
{% endif %}
    return source(position, column * {{ lanes }}u);
}

fn total_of_leaves(start: u32, end: u32, column: u32) -> array<u32, {{ words }}> {
    var total = {{ entry.identities(lanes) }};
    for (var place = start; place < end; place++) {
        total = combine_lanes(total, load_leaf(place, column));
    }
    return total;
}
{% endmacro %}
