// Must fail with: quotient_f32.*\n  with fast math and reciprocals,
// A library function that relies on a whole quotient being exact.
@group(0) @binding(0) var<storage, read_write> out: array<f32>;

fn quotient_f32(a: f32, b: f32) -> f32 { return trunc(a / b); }

@compute @workgroup_size(1)
fn main() { out[0] = quotient_f32(out[1], out[2]); }
