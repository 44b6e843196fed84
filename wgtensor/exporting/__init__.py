"""`wt.export`: a function as a JavaScript module that runs on a browser's WebGPU."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wgtensor.core.state import state
from wgtensor.errors import error, named
from wgtensor.exporting.guests import GUESTS
from wgtensor.exporting.report import Report, Written


@named
def export(
    fn: Callable[..., Any],
    example_args: Any,
    folder: str | os.PathLike[str],
    *,
    keep_state: bool | Sequence[Any] = False,
) -> Report:
    """Write `model.js`, `model.d.ts` and `model.safetensors` into the folder, and list the tensors.

    The tensors among `example_args` give the inputs' shapes and dtypes, and its other values are
    fixed. The function's own tensors keep their values. State that may hold data from earlier
    calls, as a cache does, ships only if `keep_state` lists it or is True. docs/export.md has more.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wt.export(wt.nn.Linear(3, 2), (wt.ones(5, 3),), folder)
    tensor  kind   dtype    shape   bytes
    weight  whole  float32  (2, 3)     24
    bias    whole  float32  (2,)        8
    in all                             32
    """
    # These import wgpu, which is slow.
    from wgtensor.exporting import contents, files, variables
    from wgtensor.exporting.calls import traced
    from wgtensor.exporting.description import describe
    from wgtensor.exporting.folder import require_replaceable
    from wgtensor.exporting.folding import cut_of
    from wgtensor.exporting.nodes import function_of

    if not callable(fn):
        raise error(TypeError, f"needs a function or a module, not {type(fn).__name__}")
    if not isinstance(folder, str | os.PathLike):
        raise error(TypeError, f"folder must be a string or a Path, not {type(folder).__name__}")
    target, guest = Path(folder), GUESTS[-1]()
    kept = [] if isinstance(keep_state, bool) else keep_state
    if not isinstance(kept, tuple | list) or any(guest.own(each) is None for each in kept):
        raise error(TypeError, "keep_state must be a bool, or a list of tensors on the device")
    if state.levels or state.base_level is not None:
        raise error(RuntimeError, "cannot run inside compile, vmap or func.grad")
    args = tuple(example_args) if isinstance(example_args, tuple | list) else (example_args,)
    require_replaceable(target)
    tensors = variables.tensors(fn, guest, kept)  # Before the calls replace any.
    trace, calls = traced(fn, args, guest)
    function = function_of(calls, trace.inputs)
    cut = cut_of(function)
    entries = contents.entries(function, cut, tensors, keep_state is True)
    files.write(target, describe(trace.inputs, function, cut, entries))
    written = [
        Written(x.name, x.kind, node.dtype, x.data.shape, x.data.nbytes, x.source)
        for node, x in entries.items()
    ]
    return Report(target, tuple(written))
