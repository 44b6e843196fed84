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
    dynamic_shapes: Any = None,
    keep_state: bool | Sequence[Any] = False,
) -> Report:
    """Write `model.js`, `model.d.ts` and `model.safetensors` into the folder, and list the tensors.

    The tensors among `example_args` give the inputs' shapes and dtypes, and its other values are
    fixed. `dynamic_shapes` names the sizes that each call in the page may choose, as in
    `({0: "nodes"}, {1: "edges"})`. The function's own tensors keep their values. State that may
    hold data from earlier calls, as a cache does, ships only if `keep_state` lists it or is True.
    docs/export.md has more.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wt.export(wt.nn.Linear(3, 2), (wt.ones(5, 3),), folder)
    tensor  kind   dtype    shape   bytes
    weight  whole  float32  (2, 3)     24
    bias    whole  float32  (2,)        8
    in all                             32
    """
    # These import wgpu, which is slow.
    from wgtensor.exporting import files
    from wgtensor.exporting.arguments import Arguments
    from wgtensor.exporting.folder import require_replaceable
    from wgtensor.exporting.pipeline import exported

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
    arguments = Arguments(fn, args, dynamic_shapes, guest)
    require_replaceable(target)
    description, entries = exported(fn, arguments, guest, kept, keep_state is True)
    files.write(target, description)
    written = [
        Written(x.name, x.kind, node.dtype, x.data.shape, x.data.nbytes, x.source)
        for node, x in entries.items()
    ]
    return Report(target, tuple(written))
