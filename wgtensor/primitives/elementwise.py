"""The elementwise primitive: any function of `shaders/lib/`, with a table of gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import EVERY_ARGUMENT, OUTPUT, Primitive, bind
from wgtensor.core.value import Spec, Tracer, Typed, Value
from wgtensor.dtypes import NUMBERS, DType, Number, bool_, float32
from wgtensor.errors import error
from wgtensor.gpu.library import require_function
from wgtensor.kernels.array import Array, constant, wide_constant
from wgtensor.kernels.code_size import function_size
from wgtensor.kernels.expression import WORD_FUNCTIONS, Apply, Expr, cast_function
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import Shape
from wgtensor.primitives.views import all_mapped, broadcast, zeros
from wgtensor.symbols import shortcuts

Operand = Value | Number
_VALUES = (Array, Tracer)
ARITHMETIC = {"add", "sub", "mul", "div", "pow"}  # These take a scalar as a `wide_constant`.


@dataclass(slots=True, unsafe_hash=True)
class Elementwise(Primitive):
    """Its operands have one shape."""

    function: str
    dtype: DType
    is_cheap = True
    inlined = EVERY_ARGUMENT

    def spec(self, *args: Typed) -> Spec:
        if args[-1].dtype.is_complex:
            self._require_function(args[-1].dtype)
        return Spec(args[0].shape, self.dtype)

    def _require_function(self, operand: DType) -> None:
        """A shader would refuse it too, but a graph builds it late, and empty work has none."""
        if self.function not in WORD_FUNCTIONS:
            require_function(f"{self.function}_{operand.wgsl}")

    def run(self, *args: Expr) -> Expr:
        if args[-1].dtype.is_complex:
            self._require_function(args[-1].dtype)
        return Apply(self.function, self.dtype, *args)

    def code_size(self) -> int:
        return function_size(self.function, self.dtype)

    def saves(self, position: int) -> Collection[int]:
        return _inputs_of(GRADIENTS[self.function][position])

    def gradient(self, position: int, g: Value, out: Any, *args: Any) -> Value:
        formula = GRADIENTS[self.function][position]
        if g.dtype.is_half and (inputs := _inputs_of(formula)):
            if len(inputs) > len(args):  # The result could cancel, so its lost digits are needed.
                out = apply(self.function, *map(widened, args))
            return gradient_in_float32(self, position, g, out, *args)
        return formula(g, *[(*args, out)[n] for n in _inputs_of(formula)])  # type: ignore[no-any-return]

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class Cast(Elementwise):
    def saves(self, position: int) -> Collection[int]:
        return ()

    def gradient(self, position: int, g: Value, out: Any, *args: Any) -> Value:
        return cast(g, args[0].dtype)


def gradient_in_float32(primitive: Primitive, position: int, g: Value, *saved: Any) -> Value:
    """For a rule of several steps, which in a half could overflow or lose its digits midway."""
    wide = [widened(x) if isinstance(x, _VALUES) else x for x in saved]
    return cast(primitive.gradient(position, widened(g), *wide), g.dtype)


@shortcuts
def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                result[axis] = _common_size(size, result[axis], shapes)
    require_countable(tuple(result))
    return tuple(result)


def _common_size(a: int, b: int, shapes: Sequence[Shape]) -> int:
    """For an export, two sizes that look different may still be equal, or 1."""
    if a != b and 1 not in (a, b):
        listed = " and ".join(map(str, shapes))
        raise error(ValueError, f"shapes {listed} do not broadcast together")
    return a if a == b or b == 1 else b


@shortcuts
def apply(function: str, *operands: Operand, dtype: DType | None = None) -> Value:
    """Broadcast and apply. Scalars, and by default the result, take the last value's dtype."""
    last = operands[-1]
    if isinstance(last, _VALUES):
        for operand in operands:
            if not isinstance(operand, _VALUES) or operand.shape != last.shape:
                break
        else:  # The usual case, and the hot path of eager mode.
            return bind(Elementwise(function, dtype or last.dtype), *operands)  # type: ignore[arg-type]
    values = [x for x in operands if not isinstance(x, NUMBERS)]
    like, shape = values[-1].dtype, values[-1].shape
    for value in values:
        if value.shape != shape:
            shape = broadcast_shapes(*[value.shape for value in values])
            break
    from_scalar = wide_constant if like.itemsize < 4 and function in ARITHMETIC else constant
    args = [
        from_scalar(x, like, shape) if isinstance(x, NUMBERS) else broadcast(x, shape)
        for x in operands
    ]
    return bind(Elementwise(function, dtype or like), *args)


def cast(x: Value, dtype: DType) -> Value:
    if x.dtype is dtype:
        return x
    if dtype.is_complex != x.dtype.is_complex and dtype is not bool_:
        if x.dtype.is_complex:
            raise error(TypeError, f"needs real numbers, not {x.dtype.name}")
        return apply("complex", cast(x, dtype.real), 0, dtype=dtype)
    return bind(Cast(cast_function(x.dtype, dtype), dtype), x)


def conj(x: Value) -> Value:
    return apply("conj", x) if x.dtype.is_complex else x


def real(x: Value) -> Value:
    return apply("real", x, dtype=x.dtype.real) if x.dtype.is_complex else x


def imag(x: Value) -> Value:
    return apply("imag", x, dtype=x.dtype.real) if x.dtype.is_complex else zeros(x)


def make_complex(real: Operand, imag: Operand) -> Value:
    """From parts of float32 or float64, one of which may be a number."""
    like = real if isinstance(real, _VALUES) else imag
    return apply("complex", real, imag, dtype=like.dtype.to_complex())  # type: ignore[union-attr]


def absolute(x: Value) -> Value:
    return apply("abs", x, dtype=x.dtype.real)


def widened(x: Value) -> Value:
    """A half as float32, and any other value as it is."""
    return cast(x, float32) if x.dtype.is_half else x


def where(condition: Value, yes: Operand, no: Operand) -> Value:
    """Selects bits, so a NaN or an infinity on the other side has no effect."""
    return apply("select_word", condition, yes, no)


def _function(name: str, dtype: DType | None = None) -> Callable[..., Value]:
    return functools.partial(apply, name, dtype=dtype)


add, sub, mul, div, neg = map(_function, ("add", "sub", "mul", "div", "neg"))
maximum, minimum, exp, log = map(_function, ("maximum", "minimum", "exp", "log"))
logical_and, logical_or, logical_not = map(_function, ("logical_and", "logical_or", "logical_not"))
eq, ne, lt, le = (_function(name, bool_) for name in ("eq", "ne", "lt", "le"))
same = _function("same", bool_)  # Like `eq`, but NaN is the same as NaN.
# A power of two by which values of about this size can be squared and summed. It is 1 for most.
safe_scale = _function("safe_scale")


def sgn(x: Value) -> Value:
    """`x / |x|`, and 0 for 0."""
    return apply("sgn" if x.dtype.is_complex else "sign", x)


def _across(g: Value, a: Value, out: Value) -> Value:
    """`sgn` follows only a change across the radius. The tape has conjugated `out`."""
    size, turned = absolute(a), imag(mul(g, out))
    return mul(conj(out), make_complex(0, _over_size(turned, size)))


def _over_size(part: Value, size: Value) -> Value:
    return where(eq(size, 0), 0, div(part, where(eq(size, 0), 1, size)))


def _square(x: Value) -> Value:
    return mul(x, x)


def _share(g: Value, own: Value, loses: Value, other: Value) -> Value:
    return where(loses, 0, where(eq(own, other), mul(g, 0.5), g))


def _pow_base(g: Value, a: Value, b: Value) -> Value:
    # Where b is 0, a ** -1 could be infinite, and would spoil higher derivatives too.
    flat = logical_and(eq(b, 0), eq(a, 0))
    return mul(g, mul(b, apply("pow", where(flat, 1, a), sub(b, 1))))


def _pow_exponent(g: Value, a: Value, b: Value, out: Value) -> Value:
    flat = logical_and(eq(a, 0), le(0, real(b)))
    return mul(g, mul(out, log(where(flat, 1, a))))


def _over_squared_radius(a: Value, b: Value) -> Value:
    """`a / (a² + b²)`. It is 0 at the origin, as the angle's gradient is in PyTorch."""
    scale = safe_scale(maximum(apply("abs", a), apply("abs", b)))
    a, b = mul(a, scale), mul(b, scale)
    squared = add(_square(a), _square(b))
    return mul(div(a, where(eq(squared, 0), 1, squared)), scale)


def _over_root_of_one_plus_square(g: Value, a: Value) -> Value:
    if a.dtype.is_complex:
        return mul(g, apply("rsqrt", add(_square(a), 1)))
    return div(g, apply("hypot", a, 1))


def _gaussian(g: Value, a: Value) -> Value:
    return mul(g, mul(exp(neg(_square(a))), 2 / math.sqrt(math.pi)))


def _zero(g: Value) -> Value:
    return zeros(g)


# One formula for each operand. After `g`, its parameters name what the tape must save: the
# operands `a`, `b` and `c`, and the result `out`.
GRADIENTS: dict[str, tuple[Callable[..., Any], ...]] = {
    "copy": (lambda g: g,),
    "neg": (lambda g: neg(g),),
    "add": (lambda g: g, lambda g: g),
    "sub": (lambda g: g, lambda g: neg(g)),
    "mul": (lambda g, b: mul(g, b), lambda g, a: mul(g, a)),
    "div": (lambda g, b: div(g, b), lambda g, b, out: neg(mul(g, div(out, b)))),
    "pow": (_pow_base, _pow_exponent),
    "ldexp": (_zero, lambda g, a: apply("ldexp", a, g)),
    "select_word": (_zero, lambda g, a: where(a, g, 0), lambda g, a: where(a, 0, g)),
    "maximum": (
        lambda g, a, b: _share(g, a, lt(a, b), b),
        lambda g, a, b: _share(g, b, lt(b, a), a),
    ),
    "minimum": (
        lambda g, a, b: _share(g, a, lt(b, a), b),
        lambda g, a, b: _share(g, b, lt(a, b), a),
    ),
    "fmod": (lambda g: g, lambda g, a, b: neg(mul(g, apply("trunc_divide", a, b)))),
    "remainder": (lambda g: g, lambda g, a, b: neg(mul(g, apply("floor_divide", a, b)))),
    "copysign": (lambda g, a, out: mul(g, mul(apply("sign", a), apply("sign", out))), _zero),
    "abs": (lambda g, a: mul(cast(g, a.dtype), sgn(a)),),
    "hypot": (
        lambda g, a, out: mul(g, _over_size(a, out)),
        lambda g, b, out: mul(g, _over_size(b, out)),
    ),
    "nextafter": (lambda g, a, b: where(eq(a, b), 0, g), _zero),
    "sgn": (_across,),
    "complex": (lambda g: real(g), lambda g: imag(g)),
    "real": (lambda g: make_complex(g, 0),),
    "imag": (lambda g: make_complex(0, g),),
    "conj": (lambda g: conj(g),),
    "relu": (lambda g, out: where(le(out, 0), 0, g),),
    "sqrt": (lambda g, out: div(g, mul(out, 2)),),
    "rsqrt": (lambda g, out: mul(mul(g, -0.5), mul(out, _square(out))),),
    "exp": (lambda g, out: mul(g, out),),
    "exp2": (lambda g, out: mul(g, mul(out, math.log(2))),),
    "expm1": (lambda g, a: mul(g, exp(a)),),
    "log": (lambda g, a: div(g, a),),
    "log2": (lambda g, a: div(g, mul(a, math.log(2))),),
    "log10": (lambda g, a: div(g, mul(a, math.log(10))),),
    "log1p": (lambda g, a: div(g, add(a, 1)),),
    "logaddexp": (
        lambda g, a, b: mul(g, apply("sigmoid", sub(a, b))),
        lambda g, a, b: mul(g, apply("sigmoid", sub(b, a))),
    ),
    "sigmoid": (lambda g, out: mul(g, mul(out, sub(1, out))),),
    "tanh": (lambda g, out: mul(g, sub(1, _square(out))),),
    "sinh": (lambda g, a: mul(g, apply("cosh", a)),),
    "cosh": (lambda g, a: mul(g, apply("sinh", a)),),
    "erf": (_gaussian,),
    "erfc": (lambda g, a: neg(_gaussian(g, a)),),
    "sin": (lambda g, a: mul(g, apply("cos", a)),),
    "cos": (lambda g, a: neg(mul(g, apply("sin", a))),),
    "tan": (lambda g, out: mul(g, add(_square(out), 1)),),
    "asin": (lambda g, a: mul(g, apply("rsqrt", mul(sub(1, a), add(a, 1)))),),
    "acos": (lambda g, a: neg(mul(g, apply("rsqrt", mul(sub(1, a), add(a, 1))))),),
    "atan": (lambda g, a: div(g, add(_square(a), 1)),),
    "asinh": (_over_root_of_one_plus_square,),
    "acosh": (lambda g, a: div(g, mul(apply("sqrt", sub(a, 1)), apply("sqrt", add(a, 1)))),),
    "atanh": (lambda g, a: div(g, mul(sub(1, a), add(a, 1))),),
    "atan2": (
        lambda g, a, b: mul(g, _over_squared_radius(b, a)),
        lambda g, a, b: neg(mul(g, _over_squared_radius(a, b))),
    ),
    **dict.fromkeys(("sign", "floor", "ceil", "round", "trunc"), (_zero,)),
    "safe_scale": (lambda g: None,),  # No result depends on which scale it was worked out at.
    **dict.fromkeys(("zoom", "pivot"), (lambda g: None,) * 2),  # Nor on these, in a norm.
    **dict.fromkeys(("floor_divide", "trunc_divide"), (_zero, _zero)),
}


@functools.cache
def _inputs_of(formula: Callable[..., Value]) -> tuple[int, ...]:
    names = formula.__code__.co_varnames[1 : formula.__code__.co_argcount]
    return tuple(OUTPUT if name == "out" else "abc".index(name) for name in names)
