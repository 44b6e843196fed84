"""What a row of the op table is made of.

A row names an op, gives its NumPy reference, and lists sample calls. A sample holds `Operand`s
where the call takes tensors; the tests draw values for them and choose their layouts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import wgtensor as wt

FLOAT = ("float32",)
NUMBERS = ("float32", "int32")
INTEGERS = ("int32", "bool")
NAMESPACES = {"functional": wt.nn.functional, "graph": wt.graph, "linalg": wt.linalg}
ALL = ("float32", "int32", "bool")


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor argument. `draw(rng, dtype)` gives its values as float64, bool or integers."""

    label: str
    shape: tuple[int, ...]
    draw: Callable
    # False where repeating the first row would make the values invalid.
    expandable: bool = True
    # True where the values decide the result's shape, so that vmap must refuse to map them.
    sets_shape: bool = False

    def __repr__(self):
        return f"{self.label}{list(self.shape)}"


def data(*shape, low=-3.0, high=3.0, signed=False, zeros=0, dtype=None):
    """Values of the dtype under test (or `dtype`) in [low, high].

    `signed` negates about half of them, and `zeros` is how many are exactly zero.
    """

    def draw(rng, tested):
        kind = dtype or tested
        if kind == "bool":
            return np.asarray(rng.random(shape) < 0.5)
        if kind == "int32":
            values = rng.integers(math.ceil(low), math.floor(high) + 1, shape).astype(np.int32)
        else:
            values = rng.uniform(low, high, shape).astype(np.float32).astype(np.float64)
        signs = rng.choice([-1, 1], shape) if signed else 1
        values = np.array(values * signs, values.dtype)
        values.flat[rng.permutation(values.size)[:zeros]] = 0
        return values

    return Operand(dtype or "data", shape, draw)


def positive(*shape):
    return data(*shape, low=0.5)


def nonzero(*shape):
    return data(*shape, low=0.5, signed=True)


def factors(*shape, zeros=0):
    """Values whose products stay near 1."""
    return data(*shape, low=0.5, high=2.0, signed=True, zeros=zeros)


def index(*shape, below, low=0, ordered=False, sets_shape=False):
    """int64s in [low, below), repeats included."""

    def draw(rng, _):
        values = np.asarray(rng.integers(low, max(below, low + 1), shape))
        return np.sort(values) if ordered else values

    return Operand("index", shape, draw, sets_shape=sets_shape)


def mask(*shape, sets_shape=False):
    """Booleans, half of them true."""

    def draw(rng, _):
        size = math.prod(shape)
        return (rng.permutation(size) < (size + 1) // 2).reshape(shape)

    return Operand("mask", shape, draw, sets_shape=sets_shape)


def fixed(values, sets_shape=False):
    """The same values in every draw."""
    array = np.asarray(values)
    return Operand(str(values), array.shape, lambda *_: array, False, sets_shape)


def given(values):
    """The same values in every draw, of the dtype under test."""
    array = np.asarray(values)
    host_dtypes = {"float32": np.float64, "int32": np.int32, "bool": np.bool_}
    return Operand(str(values), array.shape, lambda _, dtype: array.astype(host_dtypes[dtype]))


class Sample:
    """The arguments of one call. Operands may sit inside tuples and lists."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.operands = []
        self._substitute(self.operands.append)

    def _substitute(self, replace):
        def visit(node):
            if isinstance(node, Operand):
                return replace(node)
            if isinstance(node, tuple | list):
                return type(node)(visit(child) for child in node)
            return node

        return visit(self.args), {key: visit(value) for key, value in self.kwargs.items()}

    def call(self, function, values):
        """Call `function` with `values` in place of the operands."""
        remaining = iter(values)
        args, kwargs = self._substitute(lambda _: next(remaining))
        return function(*args, **kwargs)

    def draw(self, dtype="float32", seed=0):
        rng = np.random.default_rng(seed)
        return [operand.draw(rng, dtype) for operand in self.operands]

    def __repr__(self):
        named = [f"{key}={value!r}" for key, value in self.kwargs.items()]
        return f"({', '.join([*map(repr, self.args), *named])})"


class Bad(Sample):
    """A call that must raise `error`, with each of `mentions` in the message."""

    def __init__(self, error, *args, mentions=(), **kwargs):
        super().__init__(*args, **kwargs)
        self.error, self.mentions = error, mentions


def method(name):
    return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)


@dataclass(frozen=True, eq=False)
class Op:
    """One row. The first sample is the typical call, and gets the most thorough checks."""

    name: str
    reference: Callable
    samples: list[Sample]
    dtypes: tuple[str, ...] = FLOAT
    bad: list[Bad] = field(default_factory=list)
    # Where the name lives: "both", "function" (wt.name), "method", or a key of NAMESPACES.
    home: str = "both"
    # Whether Tensor has the method `name_`.
    in_place: bool = False
    aliases: tuple[str, ...] = ()
    # Tells apart several rows of one op.
    variant: str = ""
    # Replaces the lookup by name.
    call: Callable | None = None
    differentiable: bool = True
    # Whether it works on operands past the binding limit.
    splits: bool = True

    def spellings(self, name=None):
        """Each way to call the op, or its alias `name`."""
        name = name or self.name
        if self.call:
            return [self.call]
        if self.home == "method":
            return [method(name)]
        function = getattr(NAMESPACES.get(self.home, wt), name)
        return [function, method(name)] if self.home == "both" else [function]

    def run(self, sample, tensors):
        """The op's results, as a tuple of tensors."""
        return as_tuple(sample.call(self.spellings()[0], tensors))

    def expect(self, sample, arrays):
        """The reference's results, as a tuple of arrays."""
        return tuple(np.asarray(out) for out in as_tuple(sample.call(self.reference, arrays)))

    def __str__(self):
        return f"{self.name}-{self.variant}" if self.variant else self.name


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)
