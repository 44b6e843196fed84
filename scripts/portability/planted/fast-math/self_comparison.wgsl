// Must fail with: differs_f32.*\n  with fast math, \(nan\) gives 0 for 1
// A library function that finds NaN by comparing.
@group(0) @binding(0) var<storage, read_write> out: array<f32>;

fn differs_f32(x: f32) -> bool { return x != x; }

@compute @workgroup_size(1)
fn main() { out[0] = f32(differs_f32(out[1])); }
