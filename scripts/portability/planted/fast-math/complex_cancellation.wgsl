// Must fail with: (?s)whole_parts_c64.*\n  with fast math,
// A complex function that rounds its imaginary part by adding a large number and taking it away.
@group(0) @binding(0) var<storage, read_write> out: array<vec2<u32>>;

fn whole_parts_c64(z: vec2<u32>) -> vec2<u32> { return vec2(z.x, bitcast<u32>((bitcast<f32>(z.y) + 12582912.0) - 12582912.0)); }

@compute @workgroup_size(1)
fn main() { out[0] = whole_parts_c64(out[1]); }
