"""What the indexing ops share: checking an index, and shaping it for gather and scatter."""

from __future__ import annotations

from math import prod

from wgtensor.cells.base import TensorBase
from wgtensor.cells.host import size_from
from wgtensor.core.primitive import bind
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, int32
from wgtensor.errors import TorchIndexError, called_op
from wgtensor.gpu.faults import Site
from wgtensor.kernels.layout import replaced
from wgtensor.kernels.plans import forget_plans
from wgtensor.ops.declaration import op
from wgtensor.primitives.elementwise import cast
from wgtensor.primitives.indexing import Check, IndexRule, as_index
from wgtensor.primitives.views import narrow, reshape

_deterministic = True


@op()
def use_deterministic_algorithms(mode: bool) -> None:
    """With False, float scatter sums may use atomics where those are faster, in all threads.

    >>> wt.use_deterministic_algorithms(True)  # The default.
    """
    global _deterministic
    if _deterministic != bool(mode):
        _deterministic = bool(mode)
        forget_plans()


@op()
def are_deterministic_algorithms_enabled() -> bool:
    """Whether scatter sums give the same bits every time, as they do by default.

    >>> wt.are_deterministic_algorithms_enabled()
    True
    """
    return _deterministic


def rule_for(wraps: bool = False, is_sorted: bool = False) -> IndexRule:
    return IndexRule(wraps, is_sorted, atomic=not _deterministic)


def check_index(index: Value, size: int, dim: int | None, wraps: bool = False) -> None:
    """`dim` is None where the index counts all the elements."""
    where = "{limit} elements" if dim is None else f"dim {dim} of size {{limit}}"
    kind = TorchIndexError if state.in_torch_kernel else IndexError
    site = Site(kind, f"{called_op()}: index {{value}} is out of range for {where}")
    bind(Check(site, -size if wraps else 0, size), index)


def require(holds: Value, problem: str, kind: type[Exception] = ValueError) -> None:
    """Check a condition as indices are checked: on the device, with no wait."""
    kind = RuntimeError if state.in_torch_kernel else kind  # What PyTorch's kernels raise.
    bind(Check(Site(kind, f"{called_op()}: {problem}"), 1, 2), cast(holds, int32))


def along(index: Value, axis: int, rank: int) -> Value:
    """An index for whole slices: its elements on one axis, with length 1 on the others."""
    return reshape(index, replaced((1,) * rank, axis, prod(index.shape)))


def unexpanded(index: Value, given: object, axis: int) -> Value:
    """Cut the axes along which the caller expanded the index, which is then never materialised."""
    if isinstance(given, TensorBase) and given._view is not None:
        for expanded in given._view.layout.expanded_axes():
            if expanded != axis:
                index = narrow(index, expanded, 0, 1)
    return index


def size_in(integer: Value) -> int:
    """A tensor's one element, as a size that an exported function leaves to the page."""
    narrow = as_index(reshape(integer, (1,)))
    bind(
        Check(Site(OverflowError, f"{called_op()}: a size must fit int32"), -INT_MAX, INT_MAX),
        narrow,
    )
    return size_from(narrow, -INT_MAX)
