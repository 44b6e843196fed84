// One invocation checks {{ lanes }} indices, and reports a bad one in the thread's fault record.
// Tickets count down, so only the earliest failing dispatch gets past the first atomic. Within
// it, the largest bad value as an unsigned word is kept, whichever invocation runs first.
{% import "entry.wgsl" as entry with context %}
{{ entry.quads() }}
{{ accessors }}
struct Record { ticket: atomic<u32>, site: atomic<u32>, limit: atomic<u32>, value: atomic<u32> }
var<storage, read_write> record: Record;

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
        if atomicMax(&record.ticket, params.ticket) <= params.ticket {
            atomicStore(&record.site, params.site);
            atomicStore(&record.limit, params.limit);
            atomicMax(&record.value, worst);
        }
    }
}
{{ entry.per_thread() }}
