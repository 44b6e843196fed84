"""Follows an export's plan as a page does, but on this process's device, which compiles faster.

It shares no code with the page's runtime, and fills each new buffer with junk.
"""

import functools
import json
import math
import operator
import re
import struct

import numpy as np

import wgtensor as wt
from wgtensor.dtypes import DTYPES

TUNINGS = "hardware", "software"
_FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">=": operator.ge,
    "**": operator.pow,
    "|": operator.or_,
    "max": max,
    "floor": math.floor,
    "//": lambda a, b: b and a // b,
    "%": lambda a, b: a % b if b else a,
    "exp2": lambda a: 2**a,
    "bit_length": int.bit_length,
    "float32": lambda a: int(np.float32(a).view(np.uint32)),
    "float64_low": lambda a: struct.unpack("<2I", struct.pack("<d", a))[0],
    "float64_high": lambda a: struct.unpack("<2I", struct.pack("<d", a))[1],
}
_MOST_WORKGROUPS = 65535


class PageError(Exception):
    pass


def plan_in(folder):
    text = (folder / "model.js").read_text().partition("const PLAN = {")[2]
    return {key: json.loads(value) for key, value in re.findall(r"^  (\w+): (.*),$", text, re.M)}


def evaluator(plan, sizes):
    @functools.cache
    def line(number):
        name, *args = plan["formulas"][number]
        return sizes[args[0]] if name == "size" else _FUNCTIONS[name](*map(value, args))

    def value(x):
        return line(x[0]) if type(x) is list else x

    return value


def steps_for(plan, tuning, sizes):
    """The instructions that a call comes to. A read's size must be in `sizes` before it goes on."""
    value, done = evaluator(plan, sizes), set()

    def follow(instructions):
        for kind, *args in instructions:
            if kind == "if":
                yield from follow(args[1] if value(args[0]) else args[2])
            elif kind == "require" and not value(args[0]):
                raise PageError(plan["errors"][args[1]]["message"])
            elif kind == "once" and args[0] not in done:
                done.add(args[0])
                yield from follow(plan["parts"][args[0]])
            elif kind == "setup":
                yield from follow(args[0])
            elif kind == "loop":
                yield "loop", list(follow(args[0])), args[1]
            elif kind not in ("require", "once"):
                yield kind, *args

    return follow(plan["programs"][tuning]["instructions"]), value


@functools.cache
def _pipeline(device, code, writable):
    kinds = [["storage" if x else "read-only-storage" for x in writable], ["uniform"]]
    layouts = [
        device.create_bind_group_layout(
            entries=[
                {"binding": n, "visibility": "COMPUTE", "buffer": {"type": kind}}
                for n, kind in enumerate(own)
            ]
        )
        for own in kinds
    ]
    module = device.create_shader_module(code=code)
    layout = device.create_pipeline_layout(bind_group_layouts=layouts)
    return device.create_compute_pipeline(layout=layout, compute={"module": module}), layouts


class Model:
    def __init__(self, folder, tuning):
        self.plan, self.tuning, self._device = plan_in(folder), tuning, wt.wgpu_device()
        tensors = wt.load(folder / "model.safetensors")
        self._lasting = {
            x["buffer"]: self._buffer(tensors[x["name"]].numpy().tobytes())
            for x in self.plan["weights"]
        }

    def _buffer(self, content=b"", size=0):
        content = content.ljust(-(-max(size, len(content), 1) // 256) * 256, b"\x7f")
        return self._device.create_buffer_with_data(data=content, usage="STORAGE|UNIFORM|COPY_SRC")

    def _read(self, number):
        return self._device.queue.read_buffer(self._buffers[number])

    def __call__(self, *inputs):
        """The inputs are arrays, whose shapes give the sizes."""
        plan, named = self.plan, {}
        self._buffers = self._lasting | {0: self._buffer(bytes(256))}
        for x, about in zip(inputs, plan["inputs"], strict=True):
            named |= dict(zip(about["shape"], x.shape, strict=True))
            self._buffers[about["buffer"]] = self._buffer(x.tobytes())
        self._sizes = dict(enumerate(named[name] for name in plan["sizes"]))
        self.dispatches = self.reads = 0
        steps, self._value = steps_for(plan, self.tuning, self._sizes)
        return [getattr(self, f"_{kind}_step")(*args) for kind, *args in steps][-1]

    def _new_step(self, number, nbytes):
        self._buffers[number] = self._buffer(size=self._value(nbytes))

    def _alias_step(self, number, source):
        self._buffers[number] = self._buffers[source]

    def _read_step(self, number, size, kept):
        self.reads += 1
        self._sizes[size] = int(np.frombuffer(self._read(number), np.int32)[0])
        self._buffers = {
            n: self._buffers[n] for n in (0, *self._lasting, *kept) if n in self._buffers
        }

    def _loop_step(self, body, count):
        steps = body
        while steps is body or np.frombuffer(self._read(count), np.int32)[0]:
            for kind, *args in steps:
                getattr(self, f"_{kind}_step")(*args)
            steps = [step for step in body if step[0] == "run"]

    def _run_step(self, number, bindings, words, groups, work):
        device, shader, value = self._device, self.plan["shaders"][number], self._value
        words, groups = [value(x) % 2**32 for x in self.plan["words"][words]], value(groups)
        for first in range(0, groups, _MOST_WORKGROUPS):
            code = "\n\n".join(self.plan["paragraphs"][n] for n in shader["code"])
            pipeline, layouts = _pipeline(device, code, tuple(shader["writable"]))
            words[shader["firstGroup"]] = first
            buffers = (
                [self._buffers[n] for n in bindings],
                [self._buffer(np.uint32(words).tobytes())],
            )
            encoder = device.create_command_encoder()
            commands = encoder.begin_compute_pass()
            commands.set_pipeline(pipeline)
            for place, (layout, own) in enumerate(zip(layouts, buffers)):
                entries = [{"binding": n, "resource": {"buffer": x}} for n, x in enumerate(own)]
                commands.set_bind_group(
                    place, device.create_bind_group(layout=layout, entries=entries)
                )
            commands.dispatch_workgroups(min(_MOST_WORKGROUPS, groups - first))
            commands.end()
            device.queue.submit([encoder.finish()])
            self.dispatches += 1
        if "slot" in shader and (record := np.frombuffer(self._read(0), np.int32))[0]:
            raise PageError(self.plan["errors"][record[1]]["message"])

    def _results_step(self, outputs, nexts):
        results = []
        for (number, shape), about in zip(outputs, self.plan["outputs"], strict=True):
            shape = tuple(map(self._value, shape))
            content = b"" if number is None else self._read(number)
            flat = np.frombuffer(content, DTYPES[about["dtype"]].numpy, math.prod(shape))
            results.append(flat.reshape(shape))
        self._lasting |= {state: self._buffers[new] for state, new in nexts}
        return results
