"""Scaled dot-product attention, whose memory is linear in the length, forward and backward.

A GPU runs the tiled kernels of `kernels/attention.py` or, for a few queries, that of
`kernels/attention_split.py`. Where those do not apply, as in float64 or on a software driver, the
formulas here run on one block of queries at a time. Under a transform the gradient's formula runs
whole and op by op, which gives higher derivatives.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, prod
from typing import Any, Self

from wgtensor.core.lazy import Lazy, expressions, fused
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import MultiPrimitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import DType, bool_, float32
from wgtensor.kernels import attention as tiled
from wgtensor.kernels import attention_split as split
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import Layout, Shape, replaced
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.reductions import reduce, sum_to
from wgtensor.primitives.rowwise import (
    RowKernel,
    fused_unless_transformed,
    is_transformed,
    with_leading_axis,
)
from wgtensor.primitives.views import (
    all_mapped,
    broadcast,
    concatenate,
    iota,
    narrow,
    permute,
    positions,
    reshape,
)
from wgtensor.symbols import is_left_to_page, shortcuts

BLOCK_SCORES = 2**21  # The scores of one block, unless that would leave it too few queries.
FEWEST_BLOCK_QUERIES = 64


def _bias(mask: Value, shape: Shape, dtype: DType, first_query: int | None) -> Value:
    """What is added to the scores. Given `first_query`, the keys after each query are hidden."""
    zero, mask = constant(0, dtype, shape), broadcast(mask, shape)
    if first_query is not None:
        queries = ew.add(iota(shape, len(shape) - 2), first_query)
        return ew.where(ew.le(iota(shape, len(shape) - 1), queries), zero, -inf)
    return ew.where(mask, zero, -inf) if mask.dtype is bool_ else ew.cast(mask, dtype)


@dataclass(slots=True, unsafe_hash=True)
class _Weights(RowKernel):
    """A masked softmax, in which a query that sees no key gives zeros."""

    first_query: int | None

    def specs(self, scores: Typed, mask: Typed) -> Sequence[Spec]:
        return [Spec(scores.shape, scores.dtype)]

    def formula(self, scores: Value, mask: Value) -> Sequence[Value]:
        bias = _bias(mask, scores.shape, scores.dtype, self.first_query)
        scores = ew.where(ew.eq(bias, -inf), -inf, ew.add(scores, bias))
        largest = self.total(scores, "maximum")
        weights = ew.exp(ew.sub(scores, ew.where(ew.eq(largest, -inf), 0, largest)))
        total = self.total(weights)
        return [ew.div(weights, ew.where(ew.eq(total, 0), 1, total))]


@dataclass(slots=True, unsafe_hash=True)
class _Attention(MultiPrimitive):
    """The arguments are a query, a key, a value, a mask and the two words of a random key.

    All but the words have one rank, and the query has the whole batch shape.
    """

    scale: float
    first_query: int | None  # Its position among the keys if attention is causal.
    dropout: float
    counters: Layout  # Over the scores: the counter of each one's random number.

    def weights(self, query: Value, key: Value, mask: Value) -> Value:
        scores = matmul(self._scaled(query), transposed(ew.widened(key)))
        softmax = _Weights((len(scores.shape) - 1,), self.first_query)
        return fused_unless_transformed(softmax, scores, mask)[0]

    def _scaled(self, query: Value) -> Value:
        return ew.mul(ew.widened(query), self.scale)

    def _dropped(self, x: Value, *words: Value) -> Value:
        if not self.dropout:
            return x
        draws = ew.apply(
            "random_uniform",
            *[broadcast(word, x.shape) for word in words],
            positions(self.counters),
            dtype=float32,
        )
        factor = 1 / (1 - self.dropout) if self.dropout < 1 else 0.0
        return ew.where(ew.le(self.dropout, draws), ew.mul(x, factor), 0)

    def _operands(
        self, query: Value, key: Value, value: Value, mask: Value, *words: Value
    ) -> tiled.Operands:
        shape = self.counters.shape
        key, value = (broadcast(x, (*shape[:-2], *x.shape[-2:])) for x in (key, value))
        kept = self._dropped(constant(1, float32, shape), *words)
        bias = _bias(mask, shape, float32, self.first_query)
        parts = self._scaled(query), key, value, bias, kept
        return tiled.Operands(*expressions(parts), self.first_query is not None)  # type: ignore[call-arg, arg-type]

    @shortcuts
    def _blocks(self, mask: Value) -> Iterator[tuple[Self, int, int, Value]]:
        """For each block of queries: a primitive for it, its start and length, and its mask."""
        *batch, queries, keys = self.counters.shape
        step, axis = queries, len(batch)
        if not any(map(is_left_to_page, self.counters.shape)):  # A page's plan has no such loop.
            step = max(FEWEST_BLOCK_QUERIES, BLOCK_SCORES // max(1, prod(batch) * keys))
        for start in range(0, queries, step) if queries > step else [0]:
            length = min(step, queries - start)
            first = None if self.first_query is None else start
            part = replace(
                self, first_query=first, counters=self.counters.narrow(axis, start, length)
            )
            yield (
                part,
                start,
                length,
                narrow(mask, axis, start, length) if mask.shape[axis] > 1 else mask,
            )

    def _batched(self, size: int) -> Self:
        """Every entry drops the same weights. Where they should differ, this is not used."""
        shape, strides, offset = self.counters
        return replace(self, counters=Layout((size, *shape), (0, *strides), offset))


@dataclass(slots=True, unsafe_hash=True)
class Attention(_Attention):
    inlined = (1, 2)  # Only as lookups of repeated heads: see `compiler/fusion.py`.

    def specs(self, query: Typed, key: Typed, value: Typed, *others: Typed) -> Sequence[Spec]:
        return [Spec(replaced(query.shape, len(query.shape) - 1, value.shape[-1]), query.dtype)]

    def run(self, *args: Any) -> Sequence[Expr]:
        if tiled.is_tiled(args[0].shape[:-2], *args[:4]):
            forward = tiled.forward
        elif not self.dropout and split.is_usable(*args[:4]):
            forward = split.forward
        else:
            return expressions([call_on_level(None, self._in_blocks, *map(realize, args))])
        return [forward(call_on_level(Lazy(), self._operands, *args), args[0].dtype)]

    def _in_blocks(
        self, query: Value, key: Value, value: Value, mask: Value, *words: Value
    ) -> Value:
        axis, key, value, outputs = len(query.shape) - 2, ew.widened(key), ew.widened(value), []
        for part, start, length, own_mask in self._blocks(mask):
            weights = part.weights(narrow(query, axis, start, length), key, own_mask)
            outputs.append(
                ew.cast(matmul(fused(part._dropped)(weights, *words), value), query.dtype)
            )
        return concatenate(outputs, axis)

    def saves(self, position: int) -> Collection[int]:
        return range(6)

    def gradients(
        self, wanted: Sequence[bool], gs: Sequence[Any], outs: Sequence[Any], *args: Any
    ) -> Sequence[Value | None]:
        backward = _AttentionBackward(self.scale, self.first_query, self.dropout, self.counters)
        # A mask's gradient is as large as the scores, so there is nothing to save.
        is_whole = wanted[3] or is_transformed([*gs, *args])
        grads = backward.formula(*gs, *args) if is_whole else bind(backward, *gs, *args)
        found = [
            ew.cast(sum_to(grads[n], args[n].shape), args[n].dtype) if wanted[n] else None
            for n in range(4)
        ]
        return *found, None, None

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Sequence[Value]:
        return bind(self._batched(size), *with_leading_axis(size, mapped[:4], args[:4]), *args[4:])


@dataclass(slots=True, unsafe_hash=True)
class _AttentionBackward(_Attention):
    """Its first argument is the output's gradient. It works the weights out again."""

    def specs(self, g: Typed, *args: Typed) -> Sequence[Spec]:
        return [Spec(x.shape, x.dtype.compute) for x in args[:3]]

    def formula(
        self, g: Value, query: Value, key: Value, value: Value, mask: Value, *words: Value
    ) -> list[Value]:
        """The gradients of the query, the key, the value and the scores."""
        g, key, weights = ew.widened(g), ew.widened(key), self.weights(query, key, mask)
        of_value = _over_queries(fused(self._dropped)(weights, *words), g, value.shape)
        slopes = fused(self._dropped)(matmul(g, transposed(ew.widened(value))), *words)
        of_scores = _through_softmax(weights, slopes)
        of_key = _over_queries(of_scores, self._scaled(query), key.shape)
        return [self._scaled(matmul(of_scores, key)), of_key, of_value, of_scores]

    def run(self, g: Array, *args: Array) -> Sequence[Expr]:
        if tiled.is_tiled(g.shape[:-2], *args[:4], g):
            operands = call_on_level(Lazy(), self._operands, *args)
            grads = zip(tiled.backward(operands, g, self.scale, float32), args[:3], strict=True)
            return expressions([call_on_level(None, sum_to, grad, x.shape) for grad, x in grads])
        return expressions(call_on_level(None, self._in_blocks, g, *args))

    def _in_blocks(
        self, g: Value, query: Value, key: Value, value: Value, mask: Value, *words: Value
    ) -> list[Value]:
        axis, key, value = len(query.shape) - 2, ew.widened(key), ew.widened(value)
        of_queries: list[Value] = []
        totals: list[Value] = []
        for part, start, length, own_mask in self._blocks(mask):
            rows = [narrow(x, axis, start, length) for x in (g, query)]
            of_query, *others = part.formula(rows[0], rows[1], key, value, own_mask, *words)[:3]
            of_queries.append(of_query)
            totals = list(map(ew.add, totals, others)) if totals else others
        return [concatenate(of_queries, axis), *totals]

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Sequence[Value]:
        return bind(self._batched(size), *all_mapped(size, mapped[:5], args[:5]), *args[5:])


def _over_queries(pairs: Value, rows: Value, shape: Shape) -> Value:
    """`pairs.mT @ rows`, summed to `shape` within the product, so a shared head is stored once."""
    *batch, queries, last = range(len(shape))
    shared = [axis for axis in batch if shape[axis] != pairs.shape[axis]]
    order = (*[axis for axis in batch if axis not in shared], *shared, queries, last)
    merged = (*shape[:-2], prod([pairs.shape[axis] for axis in (*shared, queries)]))
    left, right = (reshape(permute(x, order), (*merged, x.shape[-1])) for x in (pairs, rows))
    return matmul(transposed(left), right)


@fused
def _through_softmax(weights: Value, g: Value) -> Value:
    mean = reduce("add", ew.mul(weights, g), (len(g.shape) - 1,), keepdim=True)
    return ew.mul(weights, ew.sub(g, mean))
