"""Allocating and dispatching, now or into the thread's recording."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any, ParamSpec, TypeVar

from wgtensor.dtypes import INT_MAX, DType
from wgtensor.errors import OutOfMemoryError, error
from wgtensor.gpu import device as devices
from wgtensor.gpu.plan import Dispatch, Recording, Restart, Unplannable
from wgtensor.interrupts import is_signal_held_back
from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.symbols import limits, shortcuts

T = TypeVar("T")
P = ParamSpec("P")

STRIPES = 16  # As in shaders/entry.wgsl.


class _State(threading.local):
    recording: Recording | None = None


state = _State()


def call_recording(recording: Recording, function: Callable[..., T], *args: Any) -> T:
    """Not a `with` block, whose exit Ctrl-C could skip."""
    previous = state.recording
    try:
        state.recording = recording
        return function(*args)
    finally:
        state.recording = previous


def as_part(launcher: Callable[P, None]) -> Callable[P, None]:
    """See `Recording.part`."""

    @functools.wraps(launcher)
    def launch_part(*args: P.args, **kwargs: P.kwargs) -> None:
        if state.recording is None:
            launcher(*args, **kwargs)
        else:
            state.recording.part(lambda: launcher(*args, **kwargs))

    return launch_part


def joined(launch: Callable[[], T], specs: Callable[[], Sequence[Any]]) -> T:
    """See `Recording.joined`."""
    return launch() if state.recording is None else state.recording.joined(launch, specs)


def refuse_plan() -> None:
    """For work that a recording cannot take, such as a transfer."""
    if state.recording is not None:
        raise Unplannable


def refuse_eager_plan() -> None:
    """For what the host knows of an input's data. A graph checks on the device instead."""
    if state.recording is not None and state.recording.is_eager:
        raise Unplannable


@shortcuts
def empty(shape: Shape, dtype: DType) -> Array:
    """An array for a kernel to fill. One without elements needs no buffer."""
    nbytes = (prod(shape) * dtype.itemsize + 3) & -4  # `padded_bytes`, without the call.
    if not nbytes:
        return from_bits(0, dtype, shape)
    device = devices.get()
    device.require_room(nbytes)
    if state.recording is not None:
        return Array(state.recording.scratch(nbytes), dtype, row_major(shape))
    with device.lock:
        return Array(device.allocate(nbytes), dtype, row_major(shape))


@limits
def require_countable(shape: Shape) -> None:
    """Kernels count in 32 bits, and an expanded view can be larger than any buffer."""
    if prod(shape) > INT_MAX:
        raise error(OutOfMemoryError, f"shape {shape} passes the limit of {INT_MAX:,} elements")


def launch(
    shader: str,
    threads: int,
    variant: dict[str, Hashable],
    arguments: dict[str, Any],
    work: int,
    workgroup: int = 0,
) -> None:
    """Run `shaders/<shader>.wgsl`.

    `variant` fills in the template and keys the pipeline. `arguments` has the buffers and the
    parameters by name, of which the shader takes those that it mentions. `work` is an estimate for
    all threads together, at the prices of `kernels/work.py`.
    """
    device, tuned = devices.get(), tuning.current()
    variant["workgroup"] = workgroup = workgroup or tuned.workgroup
    variant["wide_words"] = tuned.wide_words
    pipeline = device.pipeline(shader, variant)
    grid = -(-threads // workgroup), work
    arguments["threads"], arguments["first_group"] = threads, 0
    bindings = [arguments[name] for name in pipeline.buffers]
    for binding in bindings:
        if binding.oversized:
            raise device.binding_error(binding.nbytes)
    arguments["zero"] = 0  # For `opaque`, in shaders/lib/bits.wgsl.
    words = [arguments[name] for name in pipeline.params]
    recording = state.recording
    if recording is None:
        with device.lock:
            device.dispatch(pipeline, bindings, pipeline.pack(*words), grid)
    else:
        recording.add(Dispatch(pipeline, bindings, words, grid, recording.op))
        if is_signal_held_back() and len(recording.dispatches) > recording.restarts_after:
            raise Restart


def launch_striped(
    shader: str, threads: int, variant: dict[str, Hashable], arguments: dict[str, Any], work: int
) -> None:
    """`launch`, for a shader whose entry point is `per_thread_striped`."""
    row = STRIPES * tuning.current().workgroup
    arguments["used"], arguments["stripe_groups"] = threads, -(-threads // row)
    launch(shader, arguments["stripe_groups"] * row, variant, arguments, work)
