// Must fail with: must only be called from uniform control flow
// naga lets some invocations return before a barrier.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
var<workgroup> shares: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) member: u32) {
    if out[member] == 0u {
        return;
    }
    shares[member] = out[member];
    workgroupBarrier();
    out[member] = shares[63u - member];
}
