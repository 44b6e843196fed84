"""`wt.export`: a function as a JavaScript module that runs on a browser's WebGPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wgtensor.core.state import state
from wgtensor.errors import error, named


@named
def export(fn: Callable[..., Any], example_args: Any, folder: str | os.PathLike[str]) -> None:
    """Write `model.js`, `model.d.ts` and `model.safetensors` into the folder.

    The tensors among `example_args` give the inputs' shapes and dtypes, and its other values are
    fixed. The function's own tensors keep their values. docs/export.md has the rest.

    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wt.export(wt.nn.Linear(3, 2), (wt.ones(5, 3),), folder)
    ...     sorted(os.listdir(folder))
    ['model.d.ts', 'model.js', 'model.safetensors']
    """
    from wgtensor.exporting import files, planning, tracing  # They import wgpu, which is slow.

    if not callable(fn):
        raise error(TypeError, f"needs a function or a module, not {type(fn).__name__}")
    if not isinstance(folder, str | os.PathLike):
        raise error(TypeError, f"folder must be a string or a Path, not {type(folder).__name__}")
    if state.levels or state.base_level is not None:
        raise error(RuntimeError, "cannot run inside compile, vmap or func.grad")
    args = tuple(example_args) if isinstance(example_args, tuple | list) else (example_args,)
    first, *others = map(planning.plan, tracing.traces(fn, args))
    if not all(map(first.is_same_as, others)):
        raise tracing.refusal(
            fn,
            "a second call would do something else: it may add to gradients that it has not "
            "cleared, or use changing data on the CPU",
        )
    files.write(Path(folder), first)
