// a - b, rounded before anything else uses it. A fast-math compiler may turn (a - b) - c into
// a - (b + c), which loses c when b is large. It cannot reorder across the integer `min`, whose only
// effect is to turn one NaN into another.
fn deviation_f32(a: f32, b: f32) -> f32 { return bitcast<f32>(min(bitcast<u32>(a - b), 0xFFC00000u)); }
