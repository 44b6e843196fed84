// Must fail with: may fold an infinity or NaN
// A template whose running maximum starts from a constant -infinity.
@group(0) @binding(0) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(1)
fn main() {
    var word = 0xFF800000u;
    var largest = bitcast<f32>(word);
    for (var at = 1u; at < arrayLength(&out); at++) {
        largest = select(largest, out[at], out[at] > largest);
    }
    out[0] = largest;
}
