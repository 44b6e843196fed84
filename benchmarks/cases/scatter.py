"""Reductions by index: against peers, and as the size and the collisions grow."""

import functools

import numpy as np

import wgtensor as wt
from benchmarks import libraries, raw
from benchmarks.cases.common import (
    add_rows,
    against_torch,
    floats,
    integers,
    with_tinygrad,
    with_torch,
)
from benchmarks.harness import Case, Ratio
from benchmarks.libraries import TINYGRAD, WGTENSOR
from wgtensor import dtypes


def uniform(below, *shape):
    return integers(1, below, *shape)


def power_law(below, *shape):
    """Zipf's law: id k is drawn in proportion to 1 / (k + 1)."""
    weights = 1 / np.arange(1, below + 1)
    return np.random.default_rng(1).choice(below, shape, p=weights / weights.sum()).astype(np.int32)


def all_equal(below, *shape):
    return np.full(shape, below // 2, np.int32)


# A workload is (function, arrays, expected). The index is the first array.


def scatter_add_workload(tenths=10, draw=uniform):
    rows = 2_000 * tenths
    ids, source = draw(rows, 20_000 * tenths), floats(0, 20_000 * tenths, 32)

    def function(api, ids, source):
        zeros = api.zeros(rows, 32, device=source.device)
        return (zeros.scatter_add_(0, ids[:, None].expand(-1, 32), source),)

    return function, [ids, source], [add_rows(source, ids, rows)]


def embedding_workload(tenths=10, draw=uniform):
    rows = 5_000 * tenths
    ids, table = draw(rows, 10_000 * tenths), floats(0, rows, 64)
    upstream = floats(2, len(ids), 64)

    def function(api, ids, table, upstream):
        out = table.requires_grad_().index_select(0, ids)
        return out, *api.autograd.grad(out, table, upstream)

    return function, [ids, table, upstream], [table[ids], add_rows(upstream, ids, rows)]


def gather_workload(tenths=10, draw=uniform):
    rows = round(204.8 * tenths)
    ids, x, upstream = draw(1024, rows, 1024), floats(0, rows, 1024), floats(2, rows, 1024)

    def function(api, ids, x, upstream):
        out = x.requires_grad_().gather(1, ids)
        return out, *api.autograd.grad(out, x, upstream)

    flat_ids = (ids + 1024 * np.arange(rows)[:, None]).ravel()
    gradient = add_rows(upstream.reshape(-1, 1), flat_ids, x.size).reshape(x.shape)
    return function, [ids, x, upstream], [np.take_along_axis(x, ids, 1), gradient]


def segment_max_workload(tenths=10, draw=uniform):
    rows = 2_000 * tenths
    ids, source = draw(rows, 20_000 * tenths), floats(0, 20_000 * tenths, 32)
    expected = np.full((rows, 32), -9, np.float32)
    np.maximum.at(expected, ids, source)

    def function(api, ids, source):
        return (api.segment_max(source, ids, rows, fill_value=-9.0),)

    return function, [ids, source], [expected]


def with_fresh_index(function, arrays, expected):
    """wgtensor, given an index on each call that it has never grouped."""
    library = libraries.wgtensor
    ids, *others = [library.tensor(array) for array in arrays]
    unseen = []

    def prepare(calls):
        # Computed on the device: a new buffer, of whose values the host knows nothing.
        unseen[:] = [(ids + 1) - 1 for _ in range(calls)]

    def run():
        return function(wt, unseen.pop(), *others)

    prepare(2)
    unseen.append(unseen[-1])
    first, repeated, fresh = (_count_dispatches(run) for _ in range(3))
    if not first == fresh >= repeated:
        raise AssertionError(f"a fresh index took {fresh} dispatches, the first took {first}")
    return library.contender(run, expected, prepare=prepare)


def _count_dispatches(run):
    before = wt.counters().dispatches
    run()
    return wt.counters().dispatches - before


def scatter_add():
    workload = scatter_add_workload()
    _, (ids, source), expected = workload
    contenders = with_torch(*workload) | {
        "fresh index": lambda: with_fresh_index(*workload),
        "plain kernel": lambda: raw.plain_scatter_add(source, ids, 20_000, expected),
    }
    ratios = [Ratio(WGTENSOR, "plain kernel", 0.9), Ratio("fresh index", "plain kernel", 1.5)]
    moved = source.nbytes + ids.nbytes + 4 * expected[0].size
    title = "scatter-add, 200,000x32 into 20,000 rows"
    return Case(title, contenders, ratios + against_torch(), moved)


def scatter_add_tenth():
    def in_tinygrad(ids, source):
        zeros = type(source).zeros(2_000, 32)
        return (zeros.scatter_reduce(0, ids[:, None].expand(-1, 32), source, "sum"),)

    title = "scatter-add, 20,000x32 into 2,000 rows"
    return _against_tinygrad(title, scatter_add_workload(1), in_tinygrad)


def embedding():
    workload = embedding_workload()
    title = "embedding with backward, 100,000 ids in 50,000x64"
    return Case(title, with_torch(*workload), against_torch())


def embedding_tenth():
    def in_tinygrad(ids, table, upstream):
        out = table[ids]
        return out, *out.gradient(table, gradient=upstream)

    title = "embedding with backward, 10,000 ids in 5,000x64"
    return _against_tinygrad(title, embedding_workload(1), in_tinygrad)


def _against_tinygrad(title, workload, in_tinygrad):
    """At a tenth of the size, because tinygrad's scatter is quadratic."""
    contenders = with_torch(*workload) | with_tinygrad(in_tinygrad, *workload[1:])
    contenders["fresh index"] = lambda: with_fresh_index(*workload)
    ratios = [Ratio(WGTENSOR, TINYGRAD, 1 / 30), Ratio("fresh index", TINYGRAD)]
    return Case(title, contenders, ratios + against_torch())


def _scaling(name, workload):
    contenders = {
        "uniform": lambda: with_fresh_index(*workload()),
        "a tenth": lambda: with_fresh_index(*workload(tenths=1)),
        "power law": lambda: with_fresh_index(*workload(draw=power_law)),
        "all equal": lambda: with_fresh_index(*workload(draw=all_equal)),
    }
    ratios = [
        Ratio("uniform", "a tenth", 15),
        Ratio("uniform", "a tenth", 12, of="memory"),
        Ratio("power law", "uniform", 1.5),
        Ratio("all equal", "uniform", 1.5),
    ]
    return Case(f"{name}, fresh index", contenders, ratios)


def _index_width(title, function, arrays, expected):
    """The same index on every call, so an int64 one is narrowed only once."""

    def with_index(dtype):
        ids, others = wt.tensor(arrays[0], dtype), [wt.tensor(array) for array in arrays[1:]]
        return libraries.wgtensor.contender(lambda: function(wt, ids, *others), expected)

    contenders = {x.name: functools.partial(with_index, x) for x in (dtypes.int32, dtypes.int64)}
    return Case(
        f"{title}, by the width of a reused index", contenders, [Ratio("int64", "int32", 1.1)]
    )


def gather_int64():
    ids, table = uniform(20_000, 200_000), floats(0, 20_000, 32)

    def function(api, ids, table):
        return (table[ids],)

    return _index_width("gather, 200,000 of 20,000x32", function, [ids, table], [table[ids]])


def scatter_add_int64():
    return _index_width("scatter-add, 200,000x32 into 20,000 rows", *scatter_add_workload())


CASES = {
    case.__name__: case for case in (scatter_add, scatter_add_tenth, embedding, embedding_tenth)
}
CASES |= {case.__name__: case for case in (gather_int64, scatter_add_int64)}
CASES |= {
    f"scaling_{name}": functools.partial(_scaling, title, workload)
    for name, title, workload in [
        ("scatter_add", "scatter-add", scatter_add_workload),
        ("embedding", "embedding with backward", embedding_workload),
        ("gather", "gather with backward", gather_workload),
        ("segment_max", "segment_max", segment_max_workload),
    ]
}
