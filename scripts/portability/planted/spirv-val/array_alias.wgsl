// Must fail with: spirv-val: .*OpFunctionCall
// naga takes an alias of an array for a type of its own, and passes the one where the other is due.
alias Lanes = array<u32, 2>;
@group(0) @binding(0) var<storage, read_write> out: array<u32>;

fn source(at: u32) -> array<u32, 2> { return array(out[at], out[at + 1u]); }
fn total(lanes: Lanes) -> u32 { return lanes[0] + lanes[1]; }

@compute @workgroup_size(1)
fn main() { out[0] = total(source(1u)); }
