"""Ops that PyTorch builds in C++, written on wgtensor's tensors for `torch.compile`.

The dispatcher could run any of them, but it takes only ints, and so would pin their sizes. The
graph's trace has checked the arguments, and says which dtype and memory order a result has.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from math import prod
from typing import Any

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.ops.arguments import axis_of
from wgtensor.ops.shapes.rearrange import sliced
from wgtensor.primitives.elementwise import cast
from wgtensor.tensor import Tensor
from wgtensor.torch import tensors
from wgtensor.torch.aten import TABLE
from wgtensor.torch.aten.memory import part_for
from wgtensor.torch.aten.table import as_element

Function = Callable[..., Any]


def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    axis = axis_of(dim, x.ndim)
    return x._viewed(lambda layout: sliced(layout, axis, slice(start, end, step)))


def _split(x: Tensor, sizes: list[int], dim: int = 0) -> list[Tensor]:
    if sum(sizes) != x._shape[dim]:
        raise RuntimeError(f"the sizes {sizes} do not add up to dim {dim} of shape {x._shape}")
    starts = accumulate(sizes, initial=0)
    return [_slice(x, dim, start, start + size) for start, size in zip(starts, sizes)]


def _copy_into(target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    tensors.assign(target, source.expand(target._shape)._value())
    return target


# Their results share the first argument's storage, or are no tensors.
VIEWS: dict[str, Function] = {
    **dict.fromkeys(("view.default", "_unsafe_view.default", "reshape.default"), wt.reshape),
    **dict.fromkeys(("detach.default", "alias.default"), lambda x: x._viewed(lambda same: same)),
    **dict.fromkeys(("squeeze.default", "squeeze.dim", "squeeze.dims"), wt.squeeze),
    "unsqueeze.default": wt.unsqueeze,
    "t.default": wt.t,
    "transpose.int": wt.transpose,
    "permute.default": wt.permute,
    "expand.default": lambda x, size, implicit=False: x.expand(size),
    "select.int": wt.select,
    "slice.Tensor": _slice,
    "split.Tensor": wt.split,
    "split_with_sizes.default": _split,
    "unbind.int": wt.unbind,
    "copy_.default": _copy_into,
    "sym_size.int": lambda x, dim: x._shape[dim],
    "sym_numel.default": lambda x: prod(x._shape),
    "_assert_tensor_metadata.default": lambda *args, **kwargs: None,
}


def _with_part(view: Function) -> Function:
    def scatter(base: Tensor, source: Tensor, *where: Any, dtype: wt.dtype) -> Tensor:
        _copy_into(view(result := wrap(base._value()), *where), source)
        return result

    return scatter


def _gradient_of(view: Function) -> Function:
    def backward(grad: Tensor, shape: list[int], *where: Any, dtype: wt.dtype) -> Tensor:
        return _with_part(view)(wt.zeros(shape, dtype=dtype), grad, *where, dtype=dtype)  # type: ignore[no-any-return]

    return backward


def _full(shape: Any, value: Any, dtype: wt.dtype) -> Tensor:
    return wt.full(shape, as_element(value, dtype), dtype=dtype)


def _filled(name: str, value: int) -> dict[str, Function]:
    return {
        f"{name}.{'memory_format' if name == 'empty' else 'default'}": (
            lambda shape, dtype: _full(shape, value, dtype)
        ),
        f"new_{name}.default": lambda x, shape, dtype: _full(shape, value, dtype),
        f"{name}_like.default": lambda x, dtype: _full(x._shape, value, dtype),
    }


def _index_put(x: Tensor, indices: Any, values: Tensor, adds: bool = False, *, dtype: Any) -> Any:
    put = TABLE["_index_put_impl_.default", tensors.KEY].function
    put(result := wrap(x._value()), indices, values, adds, False)
    return result


def _copy(x: Tensor, dtype: wt.dtype, non_blocking: bool = False) -> Tensor:
    return x.clone() if x.dtype is dtype else wrap(cast(part_for(x._value(), dtype), dtype))


# Each gets its result's dtype.
FUNCTIONS: dict[str, Function] = {
    **_filled("empty", 0),
    **_filled("zeros", 0),
    **_filled("ones", 1),
    "full.default": _full,
    "new_full.default": lambda x, shape, value, dtype: _full(shape, value, dtype),
    "full_like.default": lambda x, value, dtype: _full(x._shape, value, dtype),
    "fill.Scalar": lambda x, value, dtype: _full(x._shape, value, dtype),
    "scalar_tensor.default": lambda value, dtype: _full((), value, dtype),
    **dict.fromkeys(("arange.default", "arange.start", "arange.start_step"), wt.arange),
    **dict.fromkeys(("clone.default", "_to_copy.default", "lift_fresh_copy.default"), _copy),
    "copy.default": lambda x, source, *_, dtype: _copy(source, dtype).expand(x._shape),
    "slice_scatter.default": _with_part(_slice),
    "select_scatter.default": _with_part(wt.select),
    "slice_backward.default": _gradient_of(_slice),
    "select_backward.default": _gradient_of(wt.select),
    "index_put.default": _index_put,
    "stack.default": lambda parts, dim=0, *, dtype: wt.stack(parts, dim),
    "sum.default": wt.sum,
    "mean.default": wt.mean,
}

# Overloads that only wrap a number, and hand it to another one of the same op.
WITH_NUMBERS = {f"{name}.Scalar": f"{name}.Tensor" for name in ("add", "sub", "mul", "div", "rsub")}
