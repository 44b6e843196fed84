"""`wt.kernel`: a user's WGSL as a function on tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from wgtensor.cells.base import wrap
from wgtensor.core.fused import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Spec, Value
from wgtensor.dtypes import DType, as_dtype, bool_, int32, int64, scalar_dtype
from wgtensor.errors import called_op, error, named, named_as
from wgtensor.gpu.faults import Site
from wgtensor.kernels.user import Source
from wgtensor.ops.arguments import as_scalar, int_of, shape_of, value_as, value_of
from wgtensor.primitives.elementwise import apply, cast
from wgtensor.primitives.indexing import Check, as_index
from wgtensor.primitives.user import UserKernel
from wgtensor.tensor import Tensor

_RESERVED = ("i", "threads", "params")


@named
def kernel(
    body: str,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = ("out",),
    scalars: Mapping[str, type | DType] | None = None,
    *,
    atomic: Sequence[str] = (),
    header: str = "",
    name: str = "kernel",
) -> Callable[..., Any]:
    """A function that runs the WGSL `body` once for each `i` below `threads`.

    In the body, `x[j]` is a tensor's element in row-major order and `x_size` is its count. Out of
    range, a read gives 0 and a write is dropped. Outputs start as zeros, and those in `atomic`
    are int32, for `atomicAdd(&out[j], v)`. `header` may define functions and constants.
    The body sees halves as `f32`, all integers as `i32`, and a bool element as `u32`.

    The function takes the inputs in order or by name, and the rest by name: the scalars, each
    output's `(shape, dtype)` or a tensor to imitate, and `threads`, which defaults to the first
    output's size. On lavapipe, keep one invocation below about 4,000 loop iterations.

    >>> scale = wt.kernel("out[i] = alpha * x[i];", ["x"], ["out"], {"alpha": float})
    >>> x = wt.tensor([1.0, 2.0])
    >>> scale(x, alpha=3.0, out=x).tolist()
    [3.0, 6.0]
    """
    if not all(isinstance(text, str) for text in (body, header, name)):
        raise error(TypeError, "the body, the header and the name must be strings")
    dtypes = {scalar: _word_dtype(as_dtype(kind)) for scalar, kind in (scalars or {}).items()}
    source = Source(
        name, body, header, _names(inputs), _names(outputs), tuple(dtypes), _names(atomic)
    )
    expected = _checked_names(source)

    def call(*args: Any, threads: int | None = None, **kwargs: Any) -> Any:
        given = dict(zip(source.inputs, args, strict=False)) | kwargs
        if len(given) != len(args) + len(kwargs) or given.keys() != set(expected):
            raise error(
                TypeError,
                f"takes {expected}, but got {len(args)} in order and {list(kwargs)} by name",
            )
        operands = [_one_word(each, value_of(given[each])) for each in source.inputs]
        operands += [_scalar(each, given[each], dtype) for each, dtype in dtypes.items()]
        specs = tuple(
            _output_spec(each, given[each], each in source.atomic) for each in source.outputs
        )
        count = prod(specs[0].shape) if threads is None else int_of(threads, "threads", low=0)
        written = bind(UserKernel(source, specs, count), *operands)
        results = tuple(map(wrap, written))
        return results if len(results) > 1 else results[0]

    call.__name__ = call.__qualname__ = name or "kernel"
    call.__doc__ = f"The kernel {name!r}, which takes {expected}."
    return named_as(call.__name__)(call)


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _checked_names(source: Source) -> list[str]:
    names = [*source.inputs, *source.scalars, *source.outputs]
    for each in names:
        if (
            not (isinstance(each, str) and each.isidentifier())
            or each in _RESERVED
            or each.startswith("wt_")
        ):
            raise error(
                ValueError, f"{each!r} is not a usable name; {_RESERVED} and 'wt_...' are taken"
            )
    if len(set(names)) < len(names) or not source.outputs:
        raise error(ValueError, f"needs distinct names and at least one output, but got {names}")
    if not set(source.atomic) <= set(source.outputs):
        raise error(ValueError, f"atomic={list(source.atomic)} must name outputs")
    return names


def _scalar(name: str, given: Any, dtype: DType) -> Value:
    number = as_scalar(given)
    is_convertible = number is not None and scalar_dtype(number).kind <= dtype.kind
    value = value_as(given, dtype) if is_convertible else _one_word(name, value_of(given))
    if value.dtype.kind > dtype.kind:
        raise error(TypeError, f"the scalar {name} must be {dtype.name}, not {value.dtype.name}")
    if value.shape:
        raise error(
            ValueError, f"the scalar {name} must be a number or 0-d, not of shape {value.shape}"
        )
    return cast(value, dtype)


def _word_dtype(dtype: DType) -> DType:
    return int32 if dtype is int64 else dtype


def _one_word(name: str, value: Value) -> Value:
    """WGSL has no int64, so the body sees int32. A value that does not fit is an error."""
    if value.dtype is not int64:
        return value
    problem = f"{called_op()}: {name} holds an integer beyond int32, the widest that a kernel takes"
    bind(Check(Site(OverflowError, problem), 1, 2), _fits_int32(value))
    return as_index(value)


@fused
def _fits_int32(value: Value) -> Value:
    return cast(apply("fits_int32", value, dtype=bool_), int32)


def _output_spec(name: str, given: Any, is_atomic: bool) -> Spec:
    if isinstance(given, Tensor):
        given = given.shape, given.dtype
    if not isinstance(given, (tuple, list)) or len(given) != 2 or isinstance(given[1], int):
        raise error(
            TypeError, f"the output {name} must be (shape, dtype) or a tensor, not {given!r}"
        )
    spec = Spec(shape_of(given[0]), as_dtype(given[1]))
    if is_atomic and _word_dtype(spec.dtype) is not int32:
        raise error(TypeError, f"the atomic output {name} must be int32, not {spec.dtype.name}")
    return spec
