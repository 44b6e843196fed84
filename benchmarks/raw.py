"""Baselines written straight on wgpu, on a device of their own on wgtensor's adapter."""

import functools
import math

import numpy as np
import wgpu

import wgtensor as wt
from benchmarks.harness import Contender

WORKGROUP = 256

# The usual way to scatter-add on WebGPU. The order of the additions varies from run to run.
PLAIN_SCATTER_ADD = """
@group(0) @binding(0) var<storage, read_write> out: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read> source: array<f32>;
@group(0) @binding(2) var<storage, read> ids: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= COUNT { return; }
    let slot = ids[id.x / WIDTH] * WIDTH + id.x % WIDTH;
    let value = source[id.x];
    var seen = atomicLoad(&out[slot]);
    loop {
        let sum = bitcast<u32>(bitcast<f32>(seen) + value);
        let attempt = atomicCompareExchangeWeak(&out[slot], seen, sum);
        if attempt.exchanged { break; }
        seen = attempt.old_value;
    }
}
"""

ADD = """
@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(1) var<storage, read> left: array<f32>;
@group(0) @binding(2) var<storage, read> right: array<f32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < COUNT { out[id.x] = left[id.x] + right[id.x]; }
}
"""


def plain_scatter_add(source, ids, rows, expected):
    """One thread per element, with a compare-exchange loop."""
    width = source.shape[1]
    pipeline = _pipeline(PLAIN_SCATTER_ADD, WORKGROUP=WORKGROUP, COUNT=source.size, WIDTH=width)
    out = _buffer(np.zeros((rows, width), np.float32))
    bindings = _bind(pipeline, out, _buffer(source), _buffer(ids))

    def run():
        encoder = _device().create_command_encoder()
        encoder.clear_buffer(out)
        _submit(encoder, pipeline, [bindings], math.ceil(source.size / WORKGROUP))

    return _contender(run, out, expected)


def chain_of_adds(start, step, length, expected):
    """`length` tiny dispatches in one pass and one submit, with nothing left to create."""
    pipeline = _pipeline(ADD, WORKGROUP=64, COUNT=start.size)
    first, step = _buffer(start), _buffer(step)
    buffers = [_buffer(start), _buffer(start)]
    back_and_forth = [_bind(pipeline, buffers[k], buffers[1 - k], step) for k in (0, 1)]
    chain = [_bind(pipeline, buffers[0], first, step)]
    chain += [back_and_forth[link % 2] for link in range(1, length)]

    def run():
        _submit(_device().create_command_encoder(), pipeline, chain, math.ceil(start.size / 64))

    return _contender(run, buffers[(length - 1) % 2], expected)


def readbacks(array, count):
    """`count` times a copy, a submit, a map and a wait, straight through cffi, with no check."""
    from wgpu.backends.wgpu_native._ffi import ffi, lib

    buffers = _buffer(array), _device().create_buffer(size=array.nbytes, usage="MAP_READ|COPY_DST")
    device, queue = _device()._internal, _device().queue._internal
    ignore = ffi.callback("WGPUBufferMapCallback", lambda *_: None)
    null, size = ffi.NULL, array.nbytes

    def run():
        source, target = (each._internal for each in buffers)
        when_mapped = null, lib.WGPUCallbackMode_AllowProcessEvents, ignore, null, null
        for _ in range(count):
            encoder = lib.wgpuDeviceCreateCommandEncoder(device, null)
            lib.wgpuCommandEncoderCopyBufferToBuffer(encoder, source, 0, target, 0, size)
            commands = lib.wgpuCommandEncoderFinish(encoder, null)
            lib.wgpuQueueSubmit(queue, 1, [commands])
            lib.wgpuCommandBufferRelease(commands)
            lib.wgpuCommandEncoderRelease(encoder)
            lib.wgpuBufferMapAsync(target, lib.WGPUMapMode_Read, 0, size, when_mapped)
            lib.wgpuDevicePoll(device, True, null)
            found = ffi.buffer(lib.wgpuBufferGetConstMappedRange(target, 0, size), size)[:]
            lib.wgpuBufferUnmap(target)
        return found

    return Contender(run, lambda: None, lambda found: [np.frombuffer(found, array.dtype)], [array])


@functools.cache
def _device():
    ours = wt.adapter_info()
    for adapter in wgpu.gpu.enumerate_adapters_sync():
        if (adapter.info["device"], adapter.info["backend_type"]) == (ours.name, ours.backend):
            return adapter.request_device_sync()
    raise LookupError(f"wgpu does not list {ours}")


def _pipeline(code, **constants):
    header = "".join(f"const {name} = {value}u;\n" for name, value in constants.items())
    stage = {"module": _device().create_shader_module(code=header + code), "entry_point": "main"}
    return _device().create_compute_pipeline(layout="auto", compute=stage)


def _buffer(array):
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
    return _device().create_buffer_with_data(data=array, usage=usage)


def _bind(pipeline, *buffers):
    entries = [{"binding": slot, "resource": buffer} for slot, buffer in enumerate(buffers)]
    return _device().create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)


def _submit(encoder, pipeline, bind_groups, workgroups):
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    for bind_group in bind_groups:
        compute.set_bind_group(0, bind_group)
        compute.dispatch_workgroups(workgroups)
    compute.end()
    _device().queue.submit([encoder.finish()])


def _contender(run, out, expected):
    queue = _device().queue

    def read(_):
        return [np.frombuffer(queue.read_buffer(out), np.float32).reshape(expected[0].shape)]

    return Contender(run, lambda: queue.read_buffer(out, 0, 4), read, expected)
