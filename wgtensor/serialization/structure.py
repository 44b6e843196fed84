"""Splits a nested state into named arrays and a JSON outline, and joins them again.

In the outline, `null`, booleans, finite numbers and strings stand for themselves. Anything else
is an object with one key, which gives its kind.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wgtensor import ops
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.nn import pytorch
from wgtensor.ops.indexing.sparse import from_rows
from wgtensor.serialization.files import HEADER_METADATA, NUMPY_TYPES, Arrays
from wgtensor.tensor import Tensor

_MAX_DEPTH = 64
_ARRAY_TYPES = {*NUMPY_TYPES.values(), "c16"}


def flatten(state: Any) -> tuple[str, Arrays]:
    """Return the outline of `state` and its arrays, which are named by their dotted paths."""
    arrays: Arrays = {}

    def store(array: np.ndarray[Any, Any], path: tuple[str, ...]) -> str:
        name = ".".join(path)
        # {"a.b": x} and {"a": {"b": y}} have the same path.
        while name in arrays or name == HEADER_METADATA:
            name += "_"
        little = array.dtype if array.dtype.kind == "V" else array.dtype.newbyteorder("<")
        arrays[name] = np.asarray(array, dtype=little, order="C")
        return name

    def outline(value: Any, path: tuple[str, ...]) -> Any:
        if len(path) > _MAX_DEPTH:
            raise error(ValueError, f"the state contains itself or is over {_MAX_DEPTH} deep")
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, complex):
            return {"complex": [outline(value.real, path), outline(value.imag, path)]}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, Tensor) and value.is_sparse:
            parts = {"indices": value.indices().int(), "values": value.values()}
            names = [store(part.numpy(), (*path, name)) for name, part in parts.items()]
            return {"sparse_rows": [len(value), *names]}
        if isinstance(value, Tensor):
            return {"tensor": store(value.detach().numpy(), path)}
        if pytorch.is_tensor(value):
            return {"tensor": store(pytorch.to_numpy(".".join(path), value), path)}
        if isinstance(value, np.ndarray) and value.dtype.str[1:] in _ARRAY_TYPES:
            return {"array": store(value, path)}
        if isinstance(value, Mapping):
            pairs = [[outline(k, path), outline(v, (*path, str(k)))] for k, v in value.items()]
            return {"dict": pairs}
        if isinstance(value, list | tuple):
            items = [outline(item, (*path, str(i))) for i, item in enumerate(value)]
            return {"list" if isinstance(value, list) else "tuple": items}
        kind = f"{value.dtype} array" if isinstance(value, np.ndarray) else type(value).__name__
        place = f" at {'.'.join(path)!r}" if path else ""
        hint = "; save its state_dict()" if hasattr(value, "state_dict") else ""
        raise error(TypeError, f"cannot save the {kind}{place} without pickle{hint}")

    return json.dumps(outline(state, ()), separators=(",", ":")), arrays


def unflatten(outline: str, arrays: Arrays, dtype: DType | None) -> Any:
    """Rebuild the state that `flatten` split."""

    def build(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        [(kind, content)] = node.items()
        match kind:
            case "float":
                return float(content)
            case "complex":
                real, imag = map(build, content)
                return complex(real, imag)
            case "tensor":
                return to_tensor(content, arrays.pop(content), dtype)
            case "sparse_rows":
                count, ids, rows = content[0], arrays.pop(content[1]), arrays.pop(content[2])
                values = to_tensor(content[2], rows, dtype)
                if values.ndim != 2 or ids.size != len(values) or not np.all(ids < count):
                    raise ValueError(f"the sparse gradient {content[2]!r} does not fit its indices")
                return from_rows((count, values.shape[1]), ids, values)
            case "array":
                return np.array(arrays.pop(content))
            case "dict":
                return {build(key): build(value) for key, value in content}
            case "list":
                return [build(item) for item in content]
            case "tuple":
                return tuple(build(item) for item in content)
        raise ValueError(f"unknown kind {kind!r}")

    return build(json.loads(outline))


def to_tensor(name: str, array: np.ndarray[Any, Any], float_dtype: DType | None) -> Tensor:
    """Upload an array from a file, naming it if it does not fit."""
    try:
        return ops.tensor(array, None if array.dtype.kind in "biuc" else float_dtype)
    except OverflowError:
        span = f"from {array.min()} to {array.max()}"
        raise error(OverflowError, f"{name!r} holds integers {span}, beyond int64") from None
