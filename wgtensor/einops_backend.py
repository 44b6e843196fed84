"""Lets `einops.rearrange` and its kin take tensors, once the user imports einops.

einops looks for a tensor's library among the subclasses of a class of its own.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

from wgtensor import ops
from wgtensor.ops.numpy_functions import reduced
from wgtensor.tensor import Tensor


@functools.cache  # A class does not keep its subclasses alive.
def _backend(base: Any) -> type:
    class Backend(base):  # type: ignore[misc]
        framework_name = "wgtensor"
        transpose, tile = staticmethod(ops.permute), staticmethod(ops.tile)
        add_axis, concat = staticmethod(ops.unsqueeze), staticmethod(ops.cat)
        stack_on_zeroth_dimension, einsum = staticmethod(ops.stack), staticmethod(ops.einsum)

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, Tensor)

        def is_float_type(self, x: Tensor) -> bool:
            return x.dtype.is_inexact

        def reduce(self, x: Tensor, operation: str, axes: Sequence[int]) -> Any:
            return reduced({"max": "amax", "min": "amin"}.get(operation, operation), x, tuple(axes))

        def add_axes(self, x: Tensor, n_axes: int, pos2len: dict[int, int]) -> Tensor:
            for axis in pos2len:
                x = x.unsqueeze(axis)
            return x.expand([pos2len.get(axis, -1) for axis in range(n_axes)])

    return Backend


def _register() -> None:
    if base := getattr(sys.modules.get("einops._backends"), "AbstractBackend", None):
        _backend(base)


class _Watcher:
    """Finds no module. It only hears of those that einops imports after its backends."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith("einops."):
            _register()


def serve_einops() -> None:
    _register()
    sys.meta_path.insert(0, _Watcher)
