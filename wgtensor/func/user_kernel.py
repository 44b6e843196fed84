"""`wt.kernel`: a user's WGSL as a function on tensors."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Spec, Value
from wgtensor.dtypes import DType, as_dtype, bool_, float32, int32, int64, scalar_dtype
from wgtensor.errors import called_op, error, named, named_as
from wgtensor.gpu import device as devices
from wgtensor.gpu.faults import Site
from wgtensor.kernels.layout import Shape
from wgtensor.kernels.storage import word_type
from wgtensor.kernels.user import Source
from wgtensor.ops.arguments import as_scalar, int_of, shape_of, value_as, value_of
from wgtensor.primitives.elementwise import apply, cast
from wgtensor.primitives.indexing import Check, as_index
from wgtensor.primitives.user import UserKernel
from wgtensor.tensor import Tensor

_RESERVED = ("i", "threads", "params")
_RESERVED_IN_WORKGROUPS = ("local_index", "workgroup_index")
_LARGEST_WORKGROUP = 256  # That every WebGPU device offers.
_SIZES = tuple, list
_SUBSCRIPT = re.compile(r"\[[^\[\]]*\]")
_OPERAND = re.compile(r"(?<![\w.])(\w+)\s*(?=[-+*/%])|[-+*/%]=?\s*(\w+)\b(?!\s*[.(])")
_FLAG = Spec((1,), int32)
_CUT_SHORT = (
    "the driver ended the kernel's loops early, after 65,535 iterations among neighbouring "
    "threads; split the work over more threads or calls, or use a newer Mesa"
)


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
    workgroup_size: int | Sequence[int] | None = None,
) -> Callable[..., Any]:
    """A function that runs the WGSL `body` once for each `i` below `threads`.

    In the body, `x[j]` is a tensor's element in row-major order and `x_size` is its count. Out of
    range, a read gives 0 and a write is dropped. Outputs start as zeros, and those in `atomic`
    are for `atomicAdd(&out[j], v)`, which adds floats exactly.
    `header` may define functions and constants.
    The body sees halves as `f32`, all integers as `i32`, and a bool element as `u32`.
    It sees float64 and complex numbers as raw words, for functions such as `mul_f64(a, b)`.

    The function takes the inputs in order or by name, and the rest by name: the scalars, each
    output's `(shape, dtype)` or a tensor to imitate, and `threads`, which defaults to the first
    output's size. If the driver ends a long loop early, reading a result raises `RuntimeError`.

    `var<workgroup>` and barriers need `workgroup_size`, of which `threads` must be a multiple.
    The body then also has `workgroup_index` and `local_index`.

    Both may be sizes along x, y and z. The body then has the vectors `global_id` and `grid_dims`
    and, in workgroups, `workgroup_id` and `local_id`.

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
    source = source._replace(tile=_checked_tile(workgroup_size, source))
    expected = _checked_names(source)
    has_loop = source.has_loop
    suffixes = set(re.findall(r"_(f64|c64|c128)\s*\(", source.code))
    computed_with = _beside_operators(source._replace(header="").code)
    labels = (*source.inputs, *source.scalars, *source.outputs)

    def call(*args: Any, threads: int | Sequence[int] | None = None, **kwargs: Any) -> Any:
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
        for label, each in zip(labels, (*operands, *specs), strict=True):
            if each.dtype.is_wide and (each.dtype.wgsl not in suffixes or label in computed_with):
                raise _unaware_of(each.dtype)
        grid = _checked_grid(prod(specs[0].shape) if threads is None else threads, source.tile)
        summed = tuple(
            each
            for each, spec in zip(source.outputs, specs, strict=True)
            if each in source.atomic and spec.dtype.is_floating_point
        )
        has_grid = isinstance(threads, _SIZES) or isinstance(workgroup_size, _SIZES)
        kernel = UserKernel(source._replace(summed=summed, has_grid=has_grid), specs, grid)
        # Only software drivers are known to cap a shader's loops.
        may_be_cut = has_loop and devices.get().info.kind == "software"
        written = _unless_cut_short(kernel, operands) if may_be_cut else bind(kernel, *operands)
        results = tuple(map(wrap, written))
        return results if len(results) > 1 else results[0]

    call.__name__ = call.__qualname__ = name or "kernel"
    call.__doc__ = f"The kernel {name!r}, which takes {expected}."
    return named_as(call.__name__)(call)


def _beside_operators(code: str) -> set[str]:
    """The names that are whole operands of arithmetic, as `x` is in `x[j + 1] * 2`."""
    pieces = []
    while subscripts := _SUBSCRIPT.findall(code):  # The innermost ones.
        pieces += subscripts
        code = _SUBSCRIPT.sub(" ", code)
    return {before or after for before, after in _OPERAND.findall(";".join([code, *pieces]))}


def _unaware_of(dtype: DType) -> TypeError:
    """WGSL's own operators would take the raw words for integers, and give nonsense."""
    advice = f"call functions such as add_{dtype.wgsl}(a, b)"
    advice += "" if dtype.is_complex else ", or use float32 tensors"
    return error(TypeError, f"the body sees {dtype.name} as raw {word_type(dtype)}; {advice}")


def _unless_cut_short(kernel: UserKernel, operands: Sequence[Value]) -> Sequence[Value]:
    source = kernel.source._replace(outputs=(*kernel.source.outputs, "wt_cut"), reports_cut=True)
    *written, is_cut = bind(UserKernel(source, (*kernel.outputs, _FLAG), kernel.grid), *operands)
    bind(Check(Site(RuntimeError, f"{called_op()}: {_CUT_SHORT}"), 0, 1), is_cut)
    return written


def _along_xyz(given: Any, name: str, low: int) -> Shape:
    sizes = given if isinstance(given, _SIZES) else [given]
    if not 1 <= len(sizes) <= 3:
        raise error(ValueError, f"{name} takes 1 to 3 sizes, not {len(sizes)}")
    return tuple(int_of(size, name, low=low) for size in sizes) + (1,) * (3 - len(sizes))


def _checked_tile(given: int | Sequence[int] | None, source: Source) -> Shape:
    if given is None:
        if source.cooperates:
            raise error(ValueError, "workgroup memory and barriers need a workgroup_size")
        return ()
    if (size := prod(tile := _along_xyz(given, "workgroup_size", 1))) > _LARGEST_WORKGROUP:
        raise error(ValueError, f"workgroup_size must be at most {_LARGEST_WORKGROUP}, not {size}")
    return tile


def _checked_grid(threads: Any, tile: Shape) -> Shape:
    grid = _along_xyz(threads, "threads", 0)
    filled = tuple(count + -count % size for count, size in zip(grid, tile, strict=False))
    if not tile or filled == grid:
        return grid
    if prod(tile[1:]) > 1 and not isinstance(threads, _SIZES):
        raise error(ValueError, f"workgroups of {tile} need threads=(along x, along y, ...)")
    rank = max(axis + 1 for axis, size in enumerate(filled) if size != 1)
    shown, size, enough = (x[:rank] if rank > 1 else x[0] for x in (grid, tile, filled))
    raise error(
        ValueError, f"{shown} threads do not fill workgroups of {size}; give threads={enough}"
    )


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _checked_names(source: Source) -> list[str]:
    names = [*source.inputs, *source.scalars, *source.outputs]
    taken = _RESERVED + _RESERVED_IN_WORKGROUPS * bool(source.workgroup_size)
    for each in names:
        if (
            not (isinstance(each, str) and each.isidentifier())
            or each in taken
            or each.startswith("wt_")
        ):
            raise error(
                ValueError, f"{each!r} is not a usable name; {taken} and 'wt_...' are taken"
            )
    if len(set(names)) < len(names) or not source.outputs:
        raise error(ValueError, f"needs distinct names and at least one output, but got {names}")
    if not set(source.atomic) <= set(source.outputs):
        raise error(ValueError, f"atomic={list(source.atomic)} must name outputs")
    return names


def _scalar(name: str, given: Any, dtype: DType) -> Value:
    number = as_scalar(given)
    is_convertible = number is not None and scalar_dtype(number).category <= dtype.category
    value = value_as(given, dtype) if is_convertible else _one_word(name, value_of(given))
    if value.dtype.category > dtype.category:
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
    if is_atomic and _word_dtype(spec.dtype) is not int32 and spec.dtype.compute is not float32:
        problem = f"must be int32 or a float of up to 32 bits, not {spec.dtype.name}"
        raise error(TypeError, f"the atomic output {name} {problem}")
    return spec
