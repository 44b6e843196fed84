{# Gives keys their places in a stable sort by a digit, 256 keys at a time, in a workgroup of 256. #}
{% import "entry.wgsl" as entry with context %}
{% macro placing() %}
var<workgroup> masks: array<atomic<u32>, 2048>;
var<workgroup> next_places: array<u32, 256>;
{{ entry.counting() }}

// Each member says where the keys of its own digit start.
fn start_places(first: u32, member: u32) {
    next_places[member] = first;
    for (var word = member; word < 2048u; word += 256u) {
        atomicStore(&masks[word], 0u);
    }
}

// Every member calls this. One with a real key sets its own bit in its digit's mask, and the bits
// below it count the equal keys before it.
fn take_place(digit: u32, is_real: bool, member: u32) -> u32 {
    let own_word = member / 32u;
    let own_bit = 1u << (member % 32u);
    workgroupBarrier();
    if is_real {
        atomicOr(&masks[own_word * 256u + digit], own_bit);
    }
    workgroupBarrier();
    var earlier = 0u;
    var equal = 0u;
    for (var word = 0u; word < 8u; word++) {
        let mask = atomicLoad(&masks[word * 256u + digit]);
        equal += countOneBits(mask);
        earlier += countOneBits(select(select(0u, mask, word < own_word), mask & (own_bit - 1u), word == own_word));
    }
    let place = next_places[digit] + earlier;
    workgroupBarrier();
    if is_real {
        atomicStore(&masks[own_word * 256u + digit], 0u);
        if earlier + 1u == equal {
            next_places[digit] = place + 1u;
        }
    }
    return place;
}
{% endmacro %}
