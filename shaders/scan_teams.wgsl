// The hardware variant of scan.wgsl, with the same phases and buffers. A team walks a chunk in rounds.
// In each, a member takes four neighbouring elements, and the members' totals are scanned in
// workgroup memory. Past the end the last element is read again, which affects nothing before it.
{% import "entry.wgsl" as entry with context %}
{% import "team.wgsl" as team with context %}
{% set stores_words = accessors and phase != "totals" %}
{{ entry.quads() }}
{% include "scan_state.wgsl" %}
var<workgroup> shares: array<State, {{ workgroup }}>;

fn run(unit: u32, rank: u32, is_real: bool) {
    let line = unit / params.inner;
    let inner = unit - line * params.inner;
    let outer = line / params.chunks;
    let first = (line - outer * params.chunks) * params.rounds * params.team * 4u;
    let last = min(params.length, first + params.rounds * params.team * 4u) - 1u;
    let origin = outer * params.length * params.inner + inner;
    var carried = State();
{% if phase == "carry" %}
    if first > 0u {
        carried = carries[unit - params.inner];
    }
{% endif %}
    for (var turn = 0u; turn < params.rounds; turn++) {
        let at = first + (turn * params.team + rank) * 4u;
{% if accessors and lanes == 4 %}
        let words = source(outer, min(at, last - 3u), inner);
{% endif %}
{% for n in range(4) %}
{% if not accessors %}
        let next{{ n }} = states[origin + min(at + {{ n }}u, last) * params.inner];
{% elif lanes == 1 %}
        let next{{ n }} = state_of(source(outer, min(at + {{ n }}u, last), inner));
{% elif combine == "recurrence" %}
        let next{{ n }} = state_of(array(words[{{ n }}], words[{{ n + 4 }}], words[{{ n + 8 }}]));
{% else %}
        let next{{ n }} = state_of(array({% for word in range(entry.width) %}words[{{ n * entry.width + word }}], {% endfor %}));
{% endif %}
{% endfor %}
        var state0 = next0;
        if rank == 0u && at > {{ "0u" if phase == "carry" else "first" }} {
            state0 = join(carried, next0);
        }
        var total = join(join(join(state0, next1), next2), next3);
        for (var reach = 1u; reach < params.team; reach *= 2u) {
            shares[member] = total;
            workgroupBarrier();
            if rank >= reach {
                total = join(shares[member - reach], total);
            }
            workgroupBarrier();
        }
        shares[member] = total;
        workgroupBarrier();
        if rank > 0u {
            state0 = join(shares[member - 1u], next0);
        }
        carried = shares[member - rank + params.team - 1u];
        workgroupBarrier();
{% for n in range(4) %}
{% if n %}
        let state{{ n }} = join(state{{ n - 1 }}, next{{ n }});
{% endif %}
{% if phase == "totals" %}
        if is_real && at + {{ n }}u == last {
            out[unit] = state{{ n }};
        }
{% else %}
        if is_real && at + {{ n }}u <= last {
            let position = origin + (at + {{ n }}u) * params.inner;
            {{ result.store("position", "word_of(state%d)" % n) if stores_words else "out[position] = state%d;" % n }}
        }
{% endif %}
{% endfor %}
    }
}
{{ team.per_team() }}
