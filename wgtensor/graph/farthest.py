"""Farthest point sampling."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from wgtensor.cells.host import from_host, size_from, to_host
from wgtensor.core.export import is_exporting, refuse_export
from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import float32, int32
from wgtensor.errors import error, named
from wgtensor.graph.adjacency import run_starts
from wgtensor.graph.arguments import batch_vector, data_of, immediate, point_list
from wgtensor.graph.exported import require_supported
from wgtensor.graph.scaling import check_finite, for_ranking, for_ranking_on_device
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.farthest import WIDEST, farthest_in_chunks, farthest_points, span_for
from wgtensor.ops.arguments import TensorLike, long_tensor, tensor_of, value_as
from wgtensor.ops.factories.generator import Generator, new_key
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import search
from wgtensor.primitives.views import concatenate, iota, unsqueeze
from wgtensor.tensor import Tensor


@named
def fps(
    x: TensorLike,
    batch: TensorLike | None = None,
    ratio: float | TensorLike | None = 0.5,
    random_start: bool = True,
    batch_size: int | None = None,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Pick `ceil(ratio * points)` of each cloud, each the farthest from those picked before.

    Of equally far points the first is picked, and none is picked twice. `ratio` may hold one for
    each example, and None means 0.5. The product is in float32, so 0.3 of 50 points is 16.

    >>> wt.graph.fps([0.0, 1.0, 9.0, 4.0], ratio=0.75, random_start=False).tolist()
    [0, 2, 3]
    """
    ratios = _ratios(0.5 if ratio is None else ratio)
    points = point_list(tensor_of(x).flatten(1) if getattr(x, "ndim", 0) > 2 else x, "x")
    if points.shape[1] > WIDEST:
        raise error(ValueError, f"points may have {WIDEST} coordinates, not {points.shape[1]}")
    examples = batch_vector(batch, "batch", points, batch_size)
    if is_exporting():
        return long_tensor(
            _picked_in_page(points, examples, ratios.item(), random_start, generator)
        )
    return long_tensor(_picked(points, examples, batch_size, ratios, random_start, generator))


def _ratios(given: Any) -> npt.NDArray[np.float32]:
    """On the host, since they decide how many rounds to launch."""
    is_number = isinstance(given, numbers.Real)
    if not is_number:
        refuse_export("it gives fps a ratio that is no plain number")
    ratios = np.array(given, float) if is_number else to_host(data_of(value_as(given, float32)))
    if ratios.ndim > 1:
        raise error(ValueError, f"ratio must be a number or a vector, not of shape {ratios.shape}")
    if len(bad := ratios[~((ratios > 0) & (ratios <= 1))]):
        raise error(ValueError, f"ratio must be above 0 and at most 1, not {bad[0]}")
    return ratios.astype(np.float32).ravel()


@immediate
def _picked(
    points: Array,
    batch: Array | None,
    batch_size: int | None,
    ratios: npt.NDArray[np.float32],
    random_start: bool,
    generator: Generator | None,
) -> Value:
    if not points.shape[0]:
        return constant(0, int32, (0,))
    scale = for_ranking(points)
    scaled = ew.mul(points, 2.0**scale.twos)
    starts = constant(0, int32, (1,)) if batch is None else true_positions(run_starts(batch))
    bounds = np.append(to_host(starts), np.int64(points.shape[0]))
    lengths = np.diff(bounds)
    if len(ratios) != 1:
        examples = np.zeros(1, int) if batch is None else to_host(gather(batch, starts, 0))
        count = examples[-1] + 1 if batch is None or batch_size is None else batch_size
        if len(ratios) != count:
            raise error(ValueError, f"ratio has {len(ratios)} values, for {count} examples")
        ratios = ratios[examples]
    # In float32, as in PyTorch Geometric, so that a tenth of 30 is 3.
    counts = np.ceil(lengths.astype(np.float32) * ratios).astype(np.int64)
    if random_start:
        draw = *new_key(generator), iota(starts.shape, 0), from_host(lengths, int32)
        starts = ew.add(starts, ew.apply("random_below", *draw))
    counts = counts.clip(1, lengths)
    return farthest_points(cast(Array, scaled), bounds, counts, cast(Array, starts), scale.is_wide)


@dataclass(slots=True, unsafe_hash=True)
class FarthestPoints(Primitive):
    total: int
    rounds: int
    is_wide: int

    def spec(self, *_: Typed) -> Spec:
        return Spec((self.total,), int32)

    def run(self, points: Array, chunks: Array, starts: Array) -> Array:
        if not (self.total and points.shape[0] and chunks.shape[0]):
            return constant(0, int32, (self.total,))
        sizes = self.total, self.rounds, bool(self.is_wide)
        return farthest_in_chunks(points, chunks, starts, *sizes)


def _picked_in_page(
    points: Value,
    batch: Value | None,
    ratio: float,
    random_start: bool,
    generator: Generator | None,
) -> Value:
    """The device works out what `_picked` does on the host, and the page reads the totals."""
    require_supported(points)
    check_finite(points, points)
    size, (factor, is_wide) = points.shape[0], for_ranking_on_device(points, points)
    starts: Value = constant(0, int32, (1,))
    ends: Value = constant(size, int32, (1,))
    if batch is not None:
        starts = true_positions(ew.eq(search(batch, batch, False), iota(batch.shape, 0)))
        ends = search(batch, gather(batch, starts, 0), True)
    lengths, span = ew.sub(ends, starts), span_for(*points.shape)
    counts = ew.cast(ew.apply("ceil", ew.mul(ew.cast(lengths, float32), ratio)), int32)
    counts = ew.minimum(ew.maximum(counts, 1), lengths)
    peers = ew.apply("trunc_divide", ew.add(lengths, span - 1), span)
    first_picks = starts
    if random_start:
        draw = *new_key(generator), iota(starts.shape, 0), lengths
        first_picks = ew.add(starts, ew.apply("random_below", *draw))

    end_peers, end_picks = scan("add", peers, 0), scan("add", counts, 0)
    places = iota((size_from(reduce("add", peers, (0,)), high=size),), 0)
    cloud = search(end_peers, places, True)

    def own(of_clouds: Value) -> Value:
        return gather(of_clouds, cloud, 0)

    first_peer = own(ew.sub(end_peers, peers))
    first = ew.add(own(starts), ew.mul(ew.sub(places, first_peer), span))
    columns = [first, ew.minimum(ew.add(first, span), own(ends)), first_peer, own(end_peers)]
    columns += [own(ew.sub(end_picks, counts)), own(counts)]
    chunks = concatenate([unsqueeze(each, 1) for each in columns], 1)
    total = size_from(reduce("add", counts, (0,)), high=size)
    rounds = size_from(ew.maximum(reduce("maximum", counts, (0,)), 0), high=size)
    primitive = FarthestPoints(total, rounds, size_from(is_wide, high=1))
    return bind(primitive, ew.mul(points, factor), chunks, unsqueeze(own(first_picks), 1))
