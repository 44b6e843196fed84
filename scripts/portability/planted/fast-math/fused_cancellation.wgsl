// Must fail with: fused, .* gives
// Generated code for (x + y) - x, with nothing to keep its two steps apart.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;

fn add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f32(a: f32, b: f32) -> f32 { return a - b; }

fn source(index0: u32) -> array<u32, 1> {
    let v0_0 = out[index0];
    let v1_0 = out[index0 + 1u];
    let v2_0 = bitcast<u32>(add_f32(bitcast<f32>(v0_0), bitcast<f32>(v1_0)));
    let v3_0 = bitcast<u32>(sub_f32(bitcast<f32>(v2_0), bitcast<f32>(v0_0)));
    return array(v3_0);
}

@compute @workgroup_size(1)
fn main() { out[0] = source(1u)[0]; }
