// One invocation checks {{ lanes }} indices, and reports a bad one in its slot of the fault record.
// The largest bad value as an unsigned word is kept, whichever invocation runs first.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
// Each slot has four words: whether the check failed, its site, its limit, and the value.
var<storage, read_write> record: array<atomic<u32>>;

fn run(thread: u32) {
    let words = source(thread * {{ lanes }}u);
    var failed = false;
    var worst = 0u;
{% for lane in range(lanes) %}
    if words[{{ lane }}] - params.low >= params.limit - params.low {
        failed = true;
        worst = max(worst, words[{{ lane }}]);
    }
{% endfor %}
    if failed {
        let slot = 4u * params.slot;
        atomicStore(&record[slot], 1u);
        atomicStore(&record[slot + 1u], params.site);
        atomicStore(&record[slot + 2u], params.limit);
        atomicMax(&record[slot + 3u], worst);
    }
}
{{ entry.per_thread() }}
