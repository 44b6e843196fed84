// One invocation fills 16 bytes with NaN, so that reading memory that no kernel wrote shows.
{% import "entry.wgsl" as entry with context %}
var<storage, read_write> out: array<vec4<u32>>;

fn run(thread: u32) {
    out[thread] = vec4(0x7FC0DEADu);
}
{{ entry.per_thread() }}
