// The grid of a radius search: see kernels/grid_search.py.

// The half cell that a coordinate lies in. Scaled by 2^twos, a half cell is `width` long. No step
// rounds, so two points within that distance are never more than one half cell apart. From 2^30 up,
// floats lie further apart than any width, and the bits serve as well as a position.
fn half_cell_f32(twos: i32, width: i32, x: f32) -> i32 {
    let scaled = times_power_of_two(x, twos);
    let is_near = magnitude(scaled) < 0x4E800000u;
    return select(bitcast<i32>(x), floor_divide_i32(i32(floor(select(0.0, scaled, is_near))), width), is_near);
}

// Adds to a hash the cell in which a half cell lies.
fn hash_cell_i32(hash: i32, half_cell: i32) -> i32 {
    return bitcast<i32>(avalanche(avalanche(bitcast<u32>(hash)) + bitcast<u32>(half_cell >> 1u)));
}
