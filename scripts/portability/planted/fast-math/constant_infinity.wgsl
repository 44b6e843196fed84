// Must fail with: reciprocal_f32.*\n  with fast math,
// A library function that selects a constant infinity.
@group(0) @binding(0) var<storage, read_write> out: array<f32>;

fn as_float(word: u32) -> f32 { return bitcast<f32>(word); }
fn reciprocal_f32(x: f32) -> f32 { return select(1.0 / x, -as_float(0x7F800000u), x < 0.0); }

@compute @workgroup_size(1)
fn main() { out[0] = reciprocal_f32(out[1]); }
