"""Finds out whether a device's own float64 keeps denormals.

Vulkan lets a driver flush them, as Mesa 26's lavapipe does, and wgpu does not say which it is.
"""

from __future__ import annotations

import struct
from typing import Any

import wgpu

# The buffer starts as zeros, which the compiler cannot know. Each of the two operations gets a
# denormal as an operand, and then as a result.
_TRIAL = """
@group(0) @binding(0) var<storage, read_write> bits: array<u64, 4>;

@compute @workgroup_size(1)
fn main() {
    let least = bitcast<f64>(bits[0] + 1lu);
    let normal = bitcast<f64>(bits[1] + (1lu << 52u));
    let above = bitcast<f64>(bits[2] + (1lu << 52u) + 1lu);
    bits[0] = bitcast<u64>(normal + least);
    bits[1] = bitcast<u64>(above - normal);
    bits[2] = bitcast<u64>(least * 0x1p52lf);
    bits[3] = bitcast<u64>(normal * 0.5lf);
}
"""
_EXPECTED = struct.pack("<4Q", 2**52 + 1, 1, 2**52, 2**51)


def keeps_denormals(device: Any) -> bool:
    """The trial bypasses the stream, since it may be needed while a plan is being recorded."""
    try:
        buffer = device.create_buffer(size=len(_EXPECTED), usage="STORAGE|COPY_SRC")
        module = device.create_shader_module(code=_TRIAL)
        pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
        layout, entry = pipeline.get_bind_group_layout(0), {"binding": 0, "resource": buffer}
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, device.create_bind_group(layout=layout, entries=[entry]))
        compute.dispatch_workgroups(1)
        compute.end()
        device.queue.submit([encoder.finish()])
        return bytes(device.queue.read_buffer(buffer)) == _EXPECTED
    except wgpu.GPUError:  # Emulation is right on any device.
        return False
