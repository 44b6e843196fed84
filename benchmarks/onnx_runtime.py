"""ONNX Runtime's WebGPU provider as a peer, with its inputs and outputs kept on the device."""

import functools
import importlib.util
import subprocess
import sys

import numpy as np

import wgtensor as wt
from benchmarks.harness import Contender

ONNX_RUNTIME = "ONNX Runtime"
_DEVICE = "webgpu"
_ONE = np.ones(1, np.float32)


@functools.cache
def is_available():
    """It refuses some adapters, such as Mesa 22's, and prints much when it does."""
    if wt.adapter_info().backend == "OpenGL" or not importlib.util.find_spec("onnxruntime"):
        return False
    return not subprocess.run([sys.executable, "-m", __name__], capture_output=True).returncode


def contender(nodes, arrays, expected, constants=()):
    """Each node is an op, the names of its inputs and of its outputs, and any attributes.

    The arrays are `in0`, `in1`..., the constants `fixed0`..., and the results `out0`...
    """
    session = _session(nodes, arrays, constants, [each.dtype for each in expected])
    binding, inputs, tiny = session.io_binding(), list(map(_upload, arrays)), _negation(_ONE)
    for number, value in enumerate(inputs):
        binding.bind_ortvalue_input(f"in{number}", value)
    for number in range(len(expected)):
        binding.bind_output(f"out{number}", _DEVICE)
    return Contender(
        run=lambda: (session.run_with_iobinding(binding), inputs),
        # It has no call that waits, but a read comes after all earlier work in its one queue.
        wait=lambda: tiny.run(None, {"in0": _ONE}),
        read=lambda _: binding.copy_outputs_to_cpu(),
        expected=expected,
    )


def _negation(array):
    return _session([("Neg", "in0", "out0")], [array], (), [array.dtype])


_UPLOADERS = []  # A session owns the memory of its results.


def _upload(array):
    """Its Python API puts data on this device only as the result of an op."""
    _UPLOADERS.append(session := _negation(array))
    binding = session.io_binding()
    binding.bind_cpu_input("in0", -array)
    binding.bind_output("out0", _DEVICE)
    session.run_with_iobinding(binding)
    _UPLOADERS.append(binding)
    return binding.get_outputs()[0]


def _session(nodes, arrays, constants, output_types):
    import onnxruntime
    from onnx import helper, numpy_helper

    inputs = [
        helper.make_tensor_value_info(f"in{n}", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for n, x in enumerate(arrays)
    ]
    fixed = [numpy_helper.from_array(x, f"fixed{n}") for n, x in enumerate(constants)]
    outputs = [
        helper.make_tensor_value_info(f"out{n}", helper.np_dtype_to_tensor_dtype(dtype), None)
        for n, dtype in enumerate(output_types)
    ]
    steps = [
        helper.make_node(op, given.split(), made.split(), **dict(*attributes))
        for op, given, made, *attributes in nodes
    ]
    graph = helper.make_graph(steps, "case", inputs, outputs, fixed)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["WebGpuExecutionProvider"]
    )


if __name__ == "__main__":
    _negation(_ONE)
