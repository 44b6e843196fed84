"""Finds the elementwise work that follows a matrix product, and has the product's kernel do it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod
from typing import Any, NamedTuple

from wgtensor.core.inlining import fits_one_kernel
from wgtensor.core.primitive import MultiUpdate, Operation, Update
from wgtensor.gpu import device as devices
from wgtensor.kernels import matmul
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr, NotAViewError, has_loop, nodes, relayout
from wgtensor.kernels.layout import Shape
from wgtensor.primitives.attention import Attention
from wgtensor.primitives.averages import Average
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.matmul import MatMul
from wgtensor.primitives.reductions import Reduce
from wgtensor.primitives.views import Concatenate, Strided
from wgtensor.symbols import preferences

# Nodes of the graph from a product to the end of its epilogue. Its operands stay alive meanwhile.
MAX_DELAY = 12
MAX_OPERAND_NODES = 4

# What a node is to an epilogue. A write ends one, since it could change the waiting operands.
PRODUCT, STEP, RESHAPE, WRITE, OTHER = range(5)
# These end one too, and have rules of their own in `fusion.py` and `row_totals.py`.
TOTAL, SPREAD, JOIN, ATTENTION = range(5, 9)
MOST_JOINED = 3  # Pieces of an inlined concatenation, each of which every element works out.


@preferences
def role_of(primitive: Operation, first_shape: Shape) -> int:
    if type(primitive) is MatMul:
        return PRODUCT
    if type(primitive) in (Reduce, Average):
        return TOTAL
    if type(primitive) is Attention:
        return ATTENTION
    if type(primitive) is Concatenate:
        return JOIN if len(primitive.starts) - 1 <= MOST_JOINED else OTHER
    if isinstance(primitive, Elementwise):
        # Each product's shader is large already, and a loop would count against its own.
        is_short = not primitive.code_size() or primitive.function in ("tanh", "erf", "sigmoid")
        return STEP if is_short and primitive.function != "copy" else OTHER
    if type(primitive) is Strided:
        layout = primitive.layout
        if layout.size == prod(first_shape):
            return RESHAPE if layout.is_contiguous() else OTHER
        return SPREAD if layout.size > prod(first_shape) else OTHER
    return WRITE if isinstance(primitive, (Update, MultiUpdate)) else OTHER


def find(
    roles: Sequence[int], users: Sequence[Collection[int]], needed: Collection[int]
) -> dict[int, int]:
    """For each product that has an epilogue, the position at which that ends.

    It goes on while a value has one user. `needed` has the values that must be stored. The end is
    stored in the product's place, so this never takes more memory.
    """
    ends: dict[int, int] = {}
    taken: set[int] = set()
    for start in [position for position, role in enumerate(roles) if role == PRODUCT]:
        at = start
        while at not in needed and len(users[at]) == 1:
            (after,) = users[at]
            if roles[after] not in (STEP, RESHAPE) or after in taken:
                break
            if after - start > MAX_DELAY or WRITE in roles[at:after]:
                break
            taken.add(at := after)
            if roles[at] == STEP:
                ends[start] = at
    return ends


class WaitingProduct(NamedTuple):
    """A product that has not run, and its epilogue so far."""

    a: Expr
    b: Expr
    epilogue: Expr

    @staticmethod
    def of(primitive: MatMul, a: Expr, b: Expr) -> WaitingProduct:
        return WaitingProduct(a, b, matmul.product_in_epilogue(*primitive.spec(a, b)))

    @property
    def exprs(self) -> list[Expr]:
        return list(self)

    def followed_by(self, primitive: Any, args: Sequence[Any]) -> WaitingProduct | None:
        """None if the epilogue must end before this step."""
        if type(primitive) is not Strided:
            longer = primitive.run(*[self.epilogue if x is self else _small(x) for x in args])
            # Besides the result, a kernel that runs after the product has to bind that.
            fits = fits_one_kernel(nodes([longer]), devices.get().max_bindings - 2)
            return self._replace(epilogue=longer) if fits else None
        try:
            reshaped = relayout(self.epilogue, lambda layout: layout.compose(primitive.layout))
        except NotAViewError:
            return None
        return self._replace(epilogue=reshaped)

    def run(self) -> Expr:
        return matmul.matmul(self.a, self.b, epilogue=self.epilogue)

    def given_up(self) -> Expr:
        """The value so far. An epilogue may end at any step."""
        return self.run()


def _small(expr: Expr) -> Expr:
    return expr if len(nodes([expr])) <= MAX_OPERAND_NODES and not has_loop(expr) else realize(expr)
