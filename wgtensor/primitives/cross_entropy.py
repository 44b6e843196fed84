"""Cross entropy: against classes, which stores no log-probabilities, and of two outcomes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Apply, Expr
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.reductions import sum_to
from wgtensor.primitives.rowwise import RowKernel, fused_unless_transformed
from wgtensor.primitives.views import all_mapped, broadcast, iota


@dataclass(slots=True, unsafe_hash=True)
class _ClassLoss(RowKernel):
    """The target has a class for each row, and the weight a number for each class."""

    ignored: int
    smoothing: float
    is_weighted: bool

    def log_total(self, logits: Value) -> tuple[Value, Value, Value]:
        """A row's maximum, the logits less that, and the logarithm of their exponentials' sum."""
        logits = ew.widened(logits)
        largest = self.total(logits, "maximum")
        shifted = ew.sub(logits, largest)
        return largest, shifted, ew.log(self.total(ew.exp(shifted)))

    def share(self, logits: Value, target: Value, weight: Value) -> Value:
        """The weight of each row's class."""
        if self.is_weighted:
            return ew.widened(gather(broadcast(weight, logits.shape), target, self.axes[0]))
        return broadcast(weight, self.row_spec(logits).shape)

    def is_target(self, logits: Value, target: Value) -> Value:
        return ew.eq(iota(logits.shape, self.axes[0]), target)

    def smoothed(self, logits: Value, own: Value, uniform: Value) -> Value:
        classes = max(1, logits.shape[self.axes[0]])
        return ew.add(ew.mul(own, 1 - self.smoothing), ew.mul(uniform, self.smoothing / classes))


@dataclass(slots=True, unsafe_hash=True)
class CrossEntropy(_ClassLoss):
    """Gives each row's loss, and its share of a mean's divisor."""

    def specs(self, logits: Typed, *others: Typed) -> Sequence[Spec]:
        return [self.row_spec(logits)] * 2

    def formula(self, logits: Value, target: Value, weight: Value) -> Sequence[Value]:
        largest, shifted, log_total = self.log_total(logits)
        picked = ew.sub(ew.widened(gather(logits, target, self.axes[0])), largest)
        share = self.share(logits, target, weight)
        loss = ew.mul(ew.sub(log_total, picked), share)
        if self.smoothing:
            every = ew.mul(ew.sub(log_total, shifted), ew.widened(weight))
            loss = self.smoothed(logits, loss, self.total(every))
        counts = ew.ne(target, self.ignored)
        return ew.where(counts, loss, 0), ew.where(counts, share, 0)

    def saves(self, position: int) -> Collection[int]:
        return 0, 1, 2

    def gradients(
        self, wanted: Sequence[bool], gs: Sequence[Any], outs: Sequence[Any], *args: Any
    ) -> Sequence[Value | None]:
        backward = _CrossEntropyBackward(self.axes, self.ignored, self.smoothing, self.is_weighted)
        needs_logits = wanted[0] and gs[0] is not None
        of_logits = fused_unless_transformed(backward, *args, gs[0])[0] if needs_logits else None
        return of_logits, None, self._weight_gradient(gs, *args) if wanted[2] else None

    def _weight_gradient(
        self, gs: Sequence[Value | None], logits: Value, target: Value, weight: Value
    ) -> Value:
        (of_loss, of_share), is_target = gs, self.is_target(logits, target)
        _, shifted, log_total = self.log_total(logits)
        every = ew.sub(log_total, shifted)
        terms = ew.where(is_target, every, 0)
        if self.smoothing:
            terms = self.smoothed(logits, terms, every)
        terms = ew.mul(terms, 0 if of_loss is None else of_loss)
        if of_share is not None:
            terms = ew.add(terms, ew.where(is_target, of_share, 0))
        terms = ew.where(ew.ne(target, self.ignored), terms, 0)
        return ew.cast(sum_to(terms, weight.shape), weight.dtype)


@dataclass(slots=True, unsafe_hash=True)
class _CrossEntropyBackward(_ClassLoss):
    def specs(self, logits: Typed, *others: Typed) -> Sequence[Spec]:
        return [Spec(logits.shape, logits.dtype)]

    def formula(self, logits: Value, target: Value, weight: Value, g: Value) -> Sequence[Value]:
        _, shifted, log_total = self.log_total(logits)
        mass = self.share(logits, target, weight)
        wanted = ew.where(self.is_target(logits, target), mass, 0)
        if self.smoothing:
            wanted = self.smoothed(logits, wanted, ew.widened(weight))
            mass = self.total(wanted)
        excess = ew.sub(ew.mul(ew.exp(ew.sub(shifted, log_total)), mass), wanted)
        grad = ew.where(ew.ne(target, self.ignored), ew.mul(excess, g), 0)
        return [ew.cast(grad, logits.dtype)]


@dataclass(slots=True, unsafe_hash=True)
class BinaryCrossEntropy(Primitive):
    """Of probabilities and targets of one shape and dtype.

    The loss is capped, but as in PyTorch its gradient is not that of the cap, which would be 0: a
    prediction that is wholly wrong must still be corrected.
    """

    is_cheap = True

    def run(self, chances: Array, target: Array) -> Expr:
        return Apply("binary_cross_entropy", chances.dtype, chances, target)

    def saves(self, position: int) -> Collection[int]:
        return (0,) if position else (0, 1)

    def gradient(self, position: int, g: Value, out: Any, chances: Value, target: Any) -> Value:
        if position:
            return ew.mul(g, ew.sub(ew.apply("log1p", ew.neg(chances)), ew.log(chances)))
        variance = ew.maximum(ew.mul(chances, ew.sub(1, chances)), 1e-12)
        return ew.mul(g, ew.div(ew.sub(chances, target), variance))

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))
