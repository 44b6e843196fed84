"""Reductions by index: unsorted ids, sorted ids, lengths and offsets."""

import numpy as np

from tests.ops.rows import FLOAT, NUMBERS, Bad, Op, Operand, Sample, data, factors, fixed, index

INT32 = np.iinfo(np.int32)


def _mean(rows):
    return rows.mean(0) if rows.dtype.kind in "fc" else rows.sum(0) // len(rows)


def _logsumexp(rows):
    return np.log(np.exp(rows).sum(0))


# Each reduction of a segment's rows, and what an empty segment gives as a float and as an int.
REDUCTIONS = {
    "sum": (lambda rows: rows.sum(0), 0, 0),
    "prod": (lambda rows: rows.prod(0), 1, 1),
    "mean": (_mean, 0, 0),
    "max": (lambda rows: rows.max(0), -np.inf, INT32.min),
    "min": (lambda rows: rows.min(0), np.inf, INT32.max),
    "logsumexp": (_logsumexp, -np.inf, None),
}


def _count(ids, num_segments):
    return ids.max(initial=-1) + 1 if num_segments is None else num_segments


def reduction(name):
    reduce, empty_float, empty_int = REDUCTIONS[name]

    def reference(x, ids, num_segments=None, indices_are_sorted=False, fill_value=None):
        empty = empty_float if x.dtype.kind == "f" else empty_int
        shape = (_count(ids, num_segments), *x.shape[1:])
        dtype = x.sum().dtype if name in ("sum", "prod") else x.dtype
        out = np.full(shape, empty if fill_value is None else fill_value, dtype)
        for segment in np.unique(ids[ids >= 0]):
            out[segment] = reduce(x[ids == segment])
        return out

    return reference


def position(pick):
    def reference(x, ids, num_segments=None, indices_are_sorted=False):
        out = np.full((_count(ids, num_segments), *x.shape[1:]), -1)
        for segment in np.unique(ids[ids >= 0]):
            rows = np.flatnonzero(ids == segment)
            out[segment] = rows[pick(x[rows], axis=0)]
        return out

    return reference


def log_softmax(x, ids, num_segments=None, indices_are_sorted=False):
    out = np.full(x.shape, -np.inf)
    for segment in np.unique(ids[ids >= 0]):
        rows = ids == segment
        out[rows] = x[rows] - _logsumexp(x[rows])
    return out


def cumsum(x, ids, num_segments=None, indices_are_sorted=False):
    out = np.zeros_like(x, x.sum().dtype)
    for segment in np.unique(ids[ids >= 0]):
        out[ids == segment] = x[ids == segment].cumsum(0)
    return out


def _ordered(x, ids, descending):
    """For each segment: its id, its rows, its sorted values, and the rows that those are from."""
    for segment in np.unique(ids[ids >= 0]):
        rows = np.flatnonzero(ids == segment)
        order = np.argsort(-x[rows] if descending else x[rows], axis=0, kind="stable")
        yield segment, rows, np.take_along_axis(x[rows], order, 0), rows[order]


def sort(x, ids, num_segments=None, indices_are_sorted=False, descending=False):
    values, indices = np.zeros_like(x), np.full(x.shape, -1)
    for _, rows, own, origins in _ordered(x, ids, descending):
        values[rows], indices[rows] = own, origins
    return values, indices


def topk(x, ids, num_segments=None, indices_are_sorted=False, k=2, largest=True, fill_value=None):
    empty = REDUCTIONS["max" if largest else "min"][1 if x.dtype.kind == "f" else 2]
    shape = (_count(ids, num_segments), k, *x.shape[1:])
    values = np.full(shape, empty if fill_value is None else fill_value, x.dtype)
    indices = np.full(shape, -1)
    for segment, rows, own, origins in _ordered(x, ids, largest):
        values[segment, : len(rows)], indices[segment, : len(rows)] = own[:k], origins[:k]
    return values, indices


def segment_topk():
    """The usual row, with `k` as the third argument of each call."""
    extra = [Sample(data(5), index(5, below=2), 3, largest=False, fill_value=7)]
    op = segment_op(
        "topk", lambda x, ids, k, *rest, **named: topk(x, ids, *rest, k=k, **named), extra=extra
    )
    for call in (*op.samples, *op.bad):
        call.args = (*call.args[:2], 2, *call.args[2:])
    op.bad.append(Bad(ValueError, data(3), fixed([0, 1, 1]), -1, 2, mentions=("k",)))
    return op


def segment_reduce(x, reduce, lengths=None, offsets=None, axis=0, initial=None):
    lengths = np.diff(offsets) if lengths is None else lengths
    if axis:
        parts = zip(x, lengths, strict=True)
        return np.stack([segment_reduce(a, reduce, n, None, axis - 1, initial) for a, n in parts])
    ids = np.repeat(np.arange(len(lengths)), lengths)
    if initial is not None:
        x = np.concatenate([x, np.full((len(lengths), *x.shape[1:]), initial, x.dtype)])
        ids = np.concatenate([ids, np.arange(len(lengths))])
    return reduction(reduce)(x, ids, len(lengths))


def sorted_with_padding(count, below):
    """Sorted ids with padding at the start, in the middle and at the end."""

    def draw(rng, _):
        ids = np.sort(rng.integers(0, below, count))
        ids[[0, count // 2, -1]] = -1
        return ids

    return Operand("sorted", (count,), draw)


def boundaries(*shape, total, as_lengths):
    def draw(rng, _):
        *leading, segments = shape
        cuts = np.sort(rng.integers(0, total + 1, (*leading, segments + 1)))
        cuts[..., 0], cuts[..., -1] = 0, total
        return np.diff(cuts) if as_lengths else cuts

    return Operand("lengths" if as_lengths else "offsets", shape, draw, expandable=False)


def segment_op(name, reference, dtypes=NUMBERS, values=data, extra=()):
    ordered = {"indices_are_sorted": True}
    samples = [
        Sample(values(7, 2), index(7, low=-1, below=3), 4),
        Sample(values(7), index(7, below=3), 3),
        Sample(values(9), sorted_with_padding(9, below=3), 4, **ordered),
        Sample(values(5, 2, 2), index(5, below=3, ordered=True), 3, **ordered),
        Sample(values(0, 2), index(0, below=3), 3),
        Sample(values(3, 0), index(3, below=3), 3),
        Sample(values(3, 2), fixed([-1, -2, -1]), 0),
        *extra,
    ]
    if "softmax" not in name:
        samples.append(Sample(values(7, 2), index(7, below=4, sets_shape=True)))
    bad = [
        Bad(IndexError, data(3), fixed([0, 7, 1]), 4, mentions=("7", "4")),
        Bad(ValueError, data(3), fixed([1, 0, 1]), 2, **ordered, mentions=("sorted",)),
        Bad(ValueError, data(3), fixed([0, 1]), 2),
        Bad(ValueError, data(3), fixed([[0, 1, 1]]), 2),
        Bad(ValueError, data(3), fixed([0, 0, 0]), -1, mentions=("-1",)),
        Bad(ValueError, data(), fixed([0]), 1),
        Bad(TypeError, data(3), data(3), 2),
    ]
    return Op(f"segment_{name}", reference, samples, dtypes, bad, home="function")


def by_boundaries(reduce):
    values = factors if reduce == "prod" else data
    lengths = boundaries(4, total=7, as_lengths=True)
    samples = [
        Sample(values(7, 2), reduce, lengths=lengths),
        Sample(values(7), reduce, offsets=boundaries(4, total=7, as_lengths=False)),
        Sample(values(2, 5), reduce, lengths=boundaries(2, 3, total=5, as_lengths=True), axis=1),
        Sample(values(0, 2), reduce, lengths=fixed([0, 0])),
    ]
    if reduce != "mean":
        samples.append(Sample(values(7, 2), reduce, lengths=lengths, initial=2))
    if reduce == "prod":
        samples.append(Sample(factors(7, zeros=3), reduce, lengths=lengths))
    bad = [
        Bad(ValueError, data(3), reduce),
        Bad(ValueError, data(3), reduce, lengths=fixed([1, 1])),
        Bad(ValueError, data(3), reduce, lengths=fixed([4, -1])),
        Bad(ValueError, data(3), reduce, offsets=fixed([0, 2, 1, 3])),
        Bad(ValueError, data(3), "mode", lengths=fixed([3]), mentions=("mode",)),
        Bad(TypeError, data(3), reduce, lengths=fixed([1.0, 2.0])),
    ]
    return Op(
        "segment_reduce", segment_reduce, samples, NUMBERS, bad, home="function", variant=reduce
    )


def segment_matmul(x, offsets, matrices, biases=None):
    out = np.zeros((len(x), matrices.shape[2]), x.dtype)
    for n, rows in enumerate(map(slice, offsets, offsets[1:])):
        out[rows] = x[rows] @ matrices[n] + (0 if biases is None else biases[n])
    return out


SEGMENT_MATMUL = Op(
    "segment_matmul",
    segment_matmul,
    [
        Sample(data(7, 2), boundaries(3, total=7, as_lengths=False), data(3, 2, 3), data(3, 3)),
        Sample(data(11, 2), fixed([5, 5, 9, 10]), data(3, 2, 3)),
        Sample(data(0, 2), fixed([0, 0]), data(1, 2, 3)),
        Sample(data(5, 2), fixed([0]), data(0, 2, 3)),
    ],
    NUMBERS,
    [
        Bad(IndexError, data(3, 2), fixed([0, 4]), data(1, 2, 2), mentions=("4",)),
        Bad(ValueError, data(3, 2), fixed([0, 2, 1]), data(2, 2, 2), mentions=("sorted",)),
        Bad(ValueError, data(3, 2), fixed([0, 3]), data(2, 2, 2), mentions=("3 offsets",)),
        Bad(ValueError, data(3, 2), fixed([0, 3]), data(1, 3, 2)),
        Bad(ValueError, data(3, 2), fixed([0, 3]), data(1, 2, 2), data(2), mentions=("bias",)),
    ],
    home="function",
)
FILLED = [Sample(data(3, 2), fixed([2, 0, 2]), 4, fill_value=-7)]
WITH_ZEROS = [
    Sample(factors(4, *width, zeros=zeros), fixed([1, 1, 1, 1]), 2, indices_are_sorted=ordered)
    for zeros, width, ordered in [(1, (), False), (2, (), True), (3, (), False), (3, (2,), True)]
]

OPS = [
    segment_op("sum", reduction("sum")),
    segment_op("prod", reduction("prod"), values=factors, extra=WITH_ZEROS),
    segment_op("mean", reduction("mean")),
    segment_op("max", reduction("max"), extra=FILLED),
    segment_op("min", reduction("min"), extra=FILLED),
    segment_op("argmax", position(np.argmax)),
    segment_op("argmin", position(np.argmin)),
    segment_op("logsumexp", reduction("logsumexp"), FLOAT),
    segment_op("softmax", lambda *args, **kwargs: np.exp(log_softmax(*args, **kwargs)), FLOAT),
    segment_op("log_softmax", log_softmax, FLOAT),
    segment_op("cumsum", cumsum),
    segment_op("sort", sort, extra=[Sample(data(7), index(7, below=2), 2, descending=True)]),
    segment_topk(),
    SEGMENT_MATMUL,
    *(by_boundaries(reduce) for reduce in ("sum", "prod", "mean", "max", "min")),
]
