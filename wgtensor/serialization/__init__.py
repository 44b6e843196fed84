"""Weights and checkpoints as safetensors files, with no pickle."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wgtensor import ops
from wgtensor.dtypes import DType, as_dtype
from wgtensor.errors import error, named
from wgtensor.nn import pytorch
from wgtensor.serialization import files, shards, structure
from wgtensor.tensor import Tensor

__all__ = ["load", "save"]

VERSIONS = "1", "2"  # Only complex128 needs the second. Earlier readers would take it for reals.
VERSION_KEY = "wgtensor.version"
STRUCTURE_KEY = "wgtensor.structure"


@named
def save(state: Any, path: str | os.PathLike[str]) -> None:
    """Write tensors, arrays, numbers, strings and `None`, nested in dicts, lists and tuples.

    A flat dict of tensors makes a plain safetensors file. If the save fails or is killed,
    an earlier file at `path` stays whole.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wt.save({"epoch": 3, "model": {"w": wt.ones(2)}}, f"{folder}/run.safetensors")
    ...     state = wt.load(f"{folder}/run.safetensors")
    >>> state["epoch"], state["model"]["w"].tolist()
    (3, [1.0, 1.0])
    """
    target = _as_path(path)
    outline, arrays = structure.flatten(state)
    version = VERSIONS[any(map(files.needs_pairs, arrays.values()))]
    # Hugging Face's loaders look for this "format" before they accept a file.
    metadata = {"format": "pt", VERSION_KEY: version}
    flat = isinstance(state, Mapping) and list(state) == list(arrays)
    if not (flat and all(isinstance(v, Tensor) or pytorch.is_tensor(v) for v in state.values())):
        metadata[STRUCTURE_KEY] = outline
    files.write(target, arrays, metadata)


@named
def load(
    path: str | os.PathLike[str],
    map_location: Any = None,
    weights_only: bool = True,
    *,
    dtype: DType | None = None,
) -> Any:
    """Read what `save` wrote, or any other safetensors file as a flat dict of tensors.

    `path` may also be a model's folder, or the `.index.json` of a model that is split into shards.
    Tensors get the dtypes that `wt.tensor` would give them, but real floats get `dtype` if it is
    given. They are converted on the host. `map_location` is checked as a device.
    No file can run code, so `weights_only=False` is refused.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     wt.save(wt.nn.Linear(2, 1).state_dict(), f"{folder}/weights.safetensors")
    ...     sorted(wt.load(f"{folder}/weights.safetensors"))
    ['bias', 'weight']
    """
    if not weights_only:
        raise error(ValueError, "weights_only=False asks for pickle, which is not supported")
    if map_location is not None:
        ops.zeros(0, device=map_location)
    if dtype is not None and not (dtype := as_dtype(dtype)).is_floating_point:
        raise error(TypeError, f"dtype is for the real floats, so it cannot be {dtype.name}")
    source = _as_path(path)
    if source.is_dir():
        source = shards.weights_in(source)
    if shards.is_index(source):
        tensors: dict[str, Tensor] = {}
        for arrays in shards.read(source):
            tensors |= _uploaded(arrays, dtype)
        return dict(sorted(tensors.items()))
    arrays, metadata = files.read(source)
    if (version := metadata.get(VERSION_KEY, VERSIONS[0])) not in VERSIONS:
        found = f"{source} has format version {version}"
        raise error(ValueError, f"{found}, but this wgtensor reads up to version {VERSIONS[-1]}")
    if STRUCTURE_KEY not in metadata:
        return _uploaded(arrays, dtype)
    try:
        return structure.unflatten(metadata[STRUCTURE_KEY], arrays, dtype)
    except (KeyError, TypeError, ValueError, RecursionError) as cause:
        raise error(ValueError, f"{source} has a damaged {STRUCTURE_KEY}: {cause!r}") from None


def _uploaded(arrays: files.Arrays, dtype: DType | None) -> dict[str, Tensor]:
    """Empties `arrays` as it goes, to free the host's memory."""
    return {name: structure.to_tensor(name, arrays.pop(name), dtype) for name in sorted(arrays)}


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise error(TypeError, f"path must be a string or a Path, not {type(path).__name__}")
    return Path(path)
