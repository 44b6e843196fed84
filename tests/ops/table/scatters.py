"""Writes by index. Indices repeat in most samples, so the rule for collisions is always in play."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tests.ops.rows import ALL, NUMBERS, Bad, Op, Sample, data, factors, fixed, given, index, mask
from tests.ops.table.indexing import gather, index_select, wrapping


def mean(values):
    """Integer means round down."""
    total = sum(values)
    return total / len(values) if isinstance(total, float | complex) else total // len(values)


REDUCERS = {
    None: lambda values: values[-1],
    "sum": sum,
    "add": sum,
    "prod": math.prod,
    "multiply": math.prod,
    "mean": mean,
    "amax": max,
    "amin": min,
}


def combine(x, targets, values, reduce=None, include_self=True):
    """Reduce `values` into the elements of `x` whose flat positions are `targets`."""
    arrivals = defaultdict(list)
    values = np.broadcast_to(values, np.shape(targets))
    for target, value in zip(np.ravel(targets).tolist(), values.ravel().tolist()):
        arrivals[target].append(value)
    out = x.copy()
    for target, arrived in arrivals.items():
        own = [x.flat[target].item()] if include_self else []
        out.flat[target] = REDUCERS[reduce](own + arrived)
    return out


def positions_of(x):
    return np.arange(x.size).reshape(x.shape)


def scatter(x, dim, where, src, reduce=None, include_self=True):
    if np.ndim(src):
        src = src[tuple(slice(size) for size in where.shape)]
    return combine(x, gather(positions_of(x), dim, where), src, reduce, include_self)


def index_reduce(x, dim, where, source, reduce=None, include_self=True):
    return combine(x, index_select(positions_of(x), dim, where), source, reduce, include_self)


def put(x, where, source, accumulate=False):
    targets = np.arange(x.size)[where.ravel()]
    return combine(x, targets, source.ravel(), "sum" if accumulate else None)


def index_put(x, indices, values, accumulate=False):
    return combine(x, positions_of(x)[indices], values, "sum" if accumulate else None)


def by_element(*args, values=data, **options):
    """Samples and bad calls for the ops whose index has one entry for each element written."""
    samples = [
        (values(2, 3, 2), 1, index(2, 4, 2, below=3), values(2, 4, 2)),
        (values(3, 4), -1, index(2, 3, below=4), values(3, 5)),
        (values(), 0, index(below=1), values()),
        (values(3, 4), 0, index(0, 4, below=3), values(0, 4)),
    ]
    bad = [
        (IndexError, ("7", "4"), data(3, 4), 1, fixed([[0, 7]]), data(1, 2)),
        (IndexError, ("-1",), data(3, 4), 1, fixed([[-1]]), data(1, 1)),
        (IndexError, (), data(3, 4), 2, fixed([[0]]), data(1, 1)),
        (TypeError, (), data(3, 4), 1, data(1, 1), data(1, 1)),
        (ValueError, (), data(3, 4), 1, index(3, 3, below=4), data(3, 2)),
        (ValueError, (), data(3, 4), 1, index(4, 2, below=4), data(4, 2)),
        (ValueError, (), data(3, 4), 1, index(2, below=4), data(2)),
    ]
    return _with_arguments(samples, bad, args, options)


def by_row(*args, values=data, **options):
    """The same for the ops whose index has one entry for each slice written."""
    samples = [
        (values(2, 3, 2), 1, index(4, below=3), values(2, 4, 2)),
        (values(3, 4), 0, index(5, below=3), values(5, 4)),
        (values(3, 4), -1, index(below=4), values(3, 1)),
        (values(), 0, index(1, below=1), values()),
        (values(3, 4), 0, index(0, below=3), values(0, 4)),
    ]
    bad = [
        (IndexError, ("7", "3"), data(3, 4), 0, fixed([0, 7]), data(2, 4)),
        (IndexError, ("-1",), data(3, 4), 0, fixed([-1]), data(1, 4)),
        (IndexError, (), data(3, 4), 2, fixed([0]), data(1, 4)),
        (TypeError, (), data(3, 4), 0, data(2), data(2, 4)),
        (ValueError, (), data(3, 4), 0, fixed([0, 1]), data(3, 4)),
        (ValueError, (), data(3, 4), 0, fixed([0, 1]), data(2, 5)),
    ]
    return _with_arguments(samples, bad, args, options)


def _with_arguments(samples, bad, args, options):
    return {
        "samples": [Sample(*call, *args, **options) for call in samples],
        "bad": [Bad(error, *call, *args, mentions=words, **options) for error, words, *call in bad],
    }


def write(name, reference, samples, bad=(), dtypes=ALL, extra=(), **row):
    return Op(name, reference, [*samples, *extra], dtypes, list(bad), in_place=True, **row)


def reducing(name, reference, calls, reduce, include_self):
    values = factors if reduce == "prod" else data
    row = calls(reduce, values=values, include_self=include_self)
    row["bad"].append(Bad(ValueError, data(3), 0, fixed([0]), data(1), "mode", mentions=("mode",)))
    if reduce == "prod":
        row["samples"] += [
            Sample(base, 0, fixed([0, 1, 0, 0, 1]), source, reduce, include_self=include_self)
            for base, source in [
                (factors(3), given([2, 0, 0, 3, -2])),
                (factors(3), given([0, 0, -2, 0, 0])),
                (given([0, 0, 0]), given([2, 0, -2, 3, -3])),
            ]
        ]
    variant = reduce if include_self else f"{reduce}-without-self"
    return write(name, reference, dtypes=NUMBERS, variant=variant, **row)


def scalar_source(**options):
    return [
        Sample(data(2, 3, 2), 1, index(2, 4, 2, below=3), 2, **options),
        Sample(data(), 0, index(below=1), 2, **options),
        Sample(data(3, 4), 0, index(0, 4, below=3), 2, **options),
    ]


def put_samples(**options):
    return [
        Sample(data(3, 2), wrapping(2, 4, size=6), data(4, 2), **options),
        Sample(data(), wrapping(size=1), data(), **options),
        Sample(data(3, 4), index(0, below=12), data(0), **options),
    ]


def index_put_samples(**options):
    two_of_three = replace(mask(3, sets_shape=True), expandable=False)
    return [
        Sample(data(3, 2, 2), (wrapping(4, 1, size=3), wrapping(2, size=2)), data(2, 1), **options),
        Sample(data(3, 4), (wrapping(5, size=3),), data(5, 4), **options),
        Sample(data(3, 4), (wrapping(size=3), wrapping(size=4)), data(), **options),
        Sample(data(3, 4), (two_of_three,), data(2, 4), **options),
        Sample(data(3, 4), (index(0, below=3),), data(4), **options),
    ]


BAD_PUTS = [
    Bad(IndexError, data(3, 4), fixed([0, 12]), data(2), mentions=("12",)),
    Bad(ValueError, data(3, 4), fixed([0, 1]), data(3)),
]
BAD_INDEX_PUTS = [
    # The flat position, 4, is inside the tensor: each axis must be checked on its own.
    Bad(IndexError, data(3, 4), (fixed([0]), fixed([4])), data(1), mentions=("4",)),
    Bad(ValueError, data(3, 4), (fixed([0, 1]),), data(3, 4)),
]

OPS = [
    write("scatter", scatter, **by_element()),
    write("scatter", scatter, scalar_source(), variant="scalar"),
    *(
        write(
            "scatter",
            scatter,
            dtypes=NUMBERS,
            extra=scalar_source(reduce=reduce),
            variant=reduce,
            **by_element(values=factors, reduce=reduce),
        )
        for reduce in ("add", "multiply")
    ),
    write("scatter_add", lambda *args: scatter(*args, "sum"), **by_element()),
    *(
        reducing("scatter_reduce", scatter, by_element, reduce, include_self)
        for reduce in ("sum", "prod", "mean", "amax", "amin")
        for include_self in (True, False)
    ),
    write(
        "index_add",
        lambda x, dim, where, source, alpha=1: index_reduce(x, dim, where, alpha * source, "sum"),
        **by_row(),
    ),
    write(
        "index_add",
        lambda x, dim, where, source, alpha: index_reduce(x, dim, where, alpha * source, "sum"),
        by_row(alpha=-2)["samples"][:1],
        dtypes=NUMBERS,
        variant="alpha",
    ),
    write("index_copy", index_reduce, **by_row()),
    *(
        reducing("index_reduce", index_reduce, by_row, reduce, include_self)
        for reduce in ("prod", "mean", "amax", "amin")
        for include_self in (True, False)
    ),
    write(
        "index_fill",
        index_reduce,
        [
            Sample(data(2, 4, 2), 1, wrapping(3, size=4), data()),
            Sample(data(3, 4), -1, wrapping(2, size=4), 1),
            Sample(data(3, 4), 0, wrapping(size=3), data()),
            Sample(data(), 0, wrapping(1, size=1), data()),
            Sample(data(3, 4), 0, index(0, below=3), data()),
        ],
        [
            Bad(IndexError, data(3, 4), 0, fixed([0, -4]), 1, mentions=("-4", "3")),
            Bad(ValueError, data(3, 4), 0, fixed([0]), data(4)),
        ],
    ),
    write("put", put, put_samples(), BAD_PUTS),
    write("put", put, put_samples(accumulate=True), variant="accumulate"),
    write("index_put", index_put, index_put_samples(), BAD_INDEX_PUTS),
    write("index_put", index_put, index_put_samples(accumulate=True), variant="accumulate"),
]
