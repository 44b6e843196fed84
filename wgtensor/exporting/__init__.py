"""`wt.export`: a function as a JavaScript module that runs on a browser's WebGPU."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wgtensor.core.state import state
from wgtensor.dtypes import DType, float16, int8
from wgtensor.errors import error, named
from wgtensor.exporting.guests import GUESTS
from wgtensor.exporting.report import Report


@named
def export(
    fn: Callable[..., Any],
    example_args: Any,
    folder: str | os.PathLike[str],
    *,
    dynamic_shapes: Any = None,
    keep_state: bool | Sequence[Any] = False,
    weights: str | DType | None = None,
) -> Report:
    """Write `model.js`, `model.d.ts` and `model.safetensors` into the folder, and list the tensors.

    The tensors among `example_args` give the inputs' shapes and dtypes, and its other values are
    fixed. `dynamic_shapes` names the sizes that each call in the page may choose, as in
    `({0: "nodes"}, {1: "edges"})`. The function's own tensors keep their values. State that may
    hold data from earlier calls, as a cache does, ships only if `keep_state` lists it or is True.
    `weights="float16"` or `"int8"` stores the large fixed tensors so, and reports the error that
    this causes on the example. docs/export.md has more.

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
    stored = _stored_dtype(weights)
    if state.levels or state.base_level is not None:
        raise error(RuntimeError, "cannot run inside compile, vmap or func.grad")
    args = tuple(example_args) if isinstance(example_args, tuple | list) else (example_args,)
    arguments = Arguments(fn, args, dynamic_shapes, guest)
    require_replaceable(target)
    description, report = exported(fn, arguments, guest, kept, keep_state is True, stored, target)
    files.write(target, description)
    return report


def _stored_dtype(weights: Any) -> DType | None:
    """A dtype may be wgtensor's, PyTorch's or NumPy's."""
    if weights is None:
        return None
    name = getattr(weights, "__name__", str(weights)).rpartition(".")[2]
    if (found := {"float16": float16, "int8": int8}.get(name)) is None:
        raise error(ValueError, f'weights must be "float16", "int8" or None, not {weights!r}')
    return found
