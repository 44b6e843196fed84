"""`vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wgtensor.cells.base import View, assemble, wrap
from wgtensor.cells.cell import MappedCell
from wgtensor.core.state import entered
from wgtensor.core.value import Value
from wgtensor.errors import error, named, named_as, user_code
from wgtensor.kernels.layout import row_major
from wgtensor.ops.arguments import axis_of, int_of, one_of, tensor_of
from wgtensor.primitives.views import concatenate, move_axis
from wgtensor.tensor import Tensor
from wgtensor.transforms.batching import Batched, Batching
from wgtensor.trees import Structure, flatten, per_leaf, unflatten


def transformed(
    name: str, function: Callable[..., Any], wrapper: Callable[..., Any]
) -> Callable[..., Any]:
    """The wrapper, with the function's signature and the transform's name in error messages."""
    if not callable(function):
        raise error(TypeError, f"needs a function, not {type(function).__name__}")
    return functools.update_wrapper(named_as(name)(wrapper), function, updated=())


@named
def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that maps `func` over a dim of its arguments, without a loop.

    >>> rows, picks = wt.tensor([[1, 2, 3], [4, 5, 6]]), wt.tensor([2, 0])
    >>> wt.vmap(lambda row, pick: row[pick])(rows, picks).tolist()
    [3, 4]
    """
    one_of(randomness, "randomness", ("error", "same", "different"))
    if chunk_size is not None:
        int_of(chunk_size, "chunk_size", low=1)

    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten(args)
        axes = [
            _mapped_axis(*pair)
            for pair in zip(leaves, per_leaf(in_dims, structure, "in_dims"), strict=True)
        ]
        leaves = [
            leaf if axis is None else tensor_of(leaf)
            for leaf, axis in zip(leaves, axes, strict=True)
        ]
        sizes = [
            leaf.shape[axis] for leaf, axis in zip(leaves, axes, strict=True) if axis is not None
        ]
        if not sizes:
            raise error(ValueError, "needs at least one tensor to map over")
        if len(set(sizes)) > 1:
            raise error(
                ValueError, f"the mapped dims must have one size, but have the batch sizes {sizes}"
            )
        size, keys, chunks = sizes[0], [], []  # type: ignore[var-annotated]
        step = min(size, chunk_size or size)
        for start in range(0, max(size, 1), max(step, 1)):
            level = Batching(min(step, size - start), randomness)
            level.keys = keys
            with entered(level):
                entries = [_entry(*pair, start, level) for pair in zip(leaves, axes, strict=True)]
                results, shape = flatten(user_code(func)(*unflatten(structure, entries), **kwargs))
                dims = _out_dims(out_dims, shape)
                chunks.append([_stacked(*pair, level) for pair in zip(results, dims, strict=True)])
        return unflatten(
            shape, [_joined(*pair) for pair in zip(zip(*chunks, strict=True), dims, strict=True)]
        )

    return transformed("vmap", func, mapped)


def _mapped_axis(leaf: Any, dim: Any) -> int | None:
    if dim is None:
        return None
    if not isinstance(leaf, (Tensor, np.ndarray)):
        raise error(ValueError, f"cannot map over a {type(leaf).__name__}; give it in_dims=None")
    if not leaf.shape:
        raise error(ValueError, "cannot map over a 0-d tensor; give it in_dims=None")
    return axis_of(dim, len(leaf.shape))


def _entry(leaf: Any, axis: int | None, start: int, level: Batching) -> Any:
    if axis is None:
        return leaf
    outer = leaf if level.size == leaf.shape[axis] else leaf.narrow(axis, start, level.size)
    layout, view = outer._layouts()[-1].select(axis, 0), None
    if not layout.is_contiguous():
        view = View(row_major(layout.shape), (), epoch=-1, read_only=False)
        view.outer = layout
    return assemble(MappedCell(outer, axis, level), view, layout.shape, leaf.dtype)


def _out_dims(out_dims: Any, structure: Structure | None) -> list[Any]:
    lone = structure is None and isinstance(out_dims, tuple) and len(out_dims) == 1
    return per_leaf(out_dims[0] if lone else out_dims, structure, "out_dims")


def _stacked(result: Any, dim: Any, level: Batching) -> Any:
    if dim is None:
        value = result._value() if isinstance(result, Tensor) else None
        if isinstance(value, Batched) and value.level is level:
            raise error(ValueError, "out_dims is None for a result that differs between entries")
        return result
    if not isinstance(result, Tensor):
        raise error(ValueError, f"the function must return tensors, not {type(result).__name__}")
    return level.with_batch_axis(result._value())


def _joined(chunks: tuple[Any, ...], dim: Any) -> Any:
    if dim is None:
        return chunks[0]
    whole: Value = concatenate(chunks, 0)
    return wrap(move_axis(whole, 0, axis_of(dim, len(whole.shape))))
