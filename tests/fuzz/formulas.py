"""What each op of the fuzzer computes, in NumPy. The names and signatures are wgtensor's."""

import numpy as np

TIE_MARGIN = 1e-2  # Floats this close could compare either way after rounding.
COMBINE = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


class Rejected(Exception):
    """The statement is invalid, or its result is too sensitive to rounding to compare."""


def require(condition):
    if not condition:
        raise Rejected


def _numbered(x):
    return np.arange(x.size).reshape(x.shape)


def _in_range(index, size):
    index = np.asarray(index, int)
    require(((index >= 0) & (index < size)).all())
    return index


def _combined(x, places, values, reduce=None, include_self=True):
    """Combine `values` into the flat `places` of a copy. Without `reduce` the last one wins."""
    out = x.flatten()
    places, values = places.ravel(), np.broadcast_to(values, places.shape).ravel()
    if reduce is None:
        out[places] = values
        return out.reshape(x.shape)
    if not include_self:
        out[places] = {"sum": 0, "mean": 0, "prod": 1, "amax": -(10**6), "amin": 10**6}[reduce]
    COMBINE.get(reduce, np.add).at(out, places, values)
    if reduce == "mean":
        out /= np.maximum(1, np.bincount(places, minlength=out.size) + include_self)
    return out.reshape(x.shape)


def index_select(x, dim, index):
    return np.take(x, _in_range(index, x.shape[dim]), dim)


def gather(x, dim, index):
    return np.take_along_axis(x, _in_range(index, x.shape[dim]), dim)


def scatter_reduce(x, dim, index, source, reduce, include_self=True):
    return _combined(x, gather(_numbered(x), dim, index), source, reduce, include_self)


def index_reduce(x, dim, index, source, reduce, include_self=True):
    return _combined(x, index_select(_numbered(x), dim, index), source, reduce, include_self)


def index_put(x, key, values, accumulate=False):
    return _combined(x, np.asarray(_numbered(x)[key]), values, "sum" if accumulate else None)


def put(x, index, values, accumulate=False):
    return index_put(x.ravel(), index, values, accumulate).reshape(x.shape)


def _segments(reduce, data, ids, count):
    start = np.full((count, *data.shape[1:]), int(reduce == "prod"), data.dtype)
    return index_reduce(start, 0, ids[ids >= 0], data[ids >= 0], reduce, include_self=False)


def segment_softmax(data, ids, count):
    weights = np.exp(data)
    return weights / index_select(_segments("sum", weights, ids, count), 0, ids)


def softmax(x, dim):
    return np.exp(x) / np.exp(x).sum(dim, keepdims=True)


def gt(x, y):
    require(x.dtype.kind != "f" or (np.abs(x - y) > TIE_MARGIN).all())
    return x > y


def argsort(x, dim, stable):
    require(
        stable and (x.dtype.kind != "f" or (np.diff(np.sort(x, dim), axis=dim) > TIE_MARGIN).all())
    )
    return np.argsort(x, dim, kind="stable")


FORMULAS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "maximum": np.maximum,
    "remainder": np.remainder,
    "neg": np.negative,
    "abs": np.abs,
    "sin": np.sin,
    "tanh": np.tanh,
    "exp": np.exp,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "clone": np.copy,
    "copy": lambda x, y: np.broadcast_to(y, x.shape),
    "fill": np.full_like,
    "float": lambda x: x.astype(float),
    "int": lambda x: x.astype(np.int32),
    "logical_not": np.logical_not,
    "gt": gt,
    "where": np.where,
    "masked_fill": lambda x, mask, value: np.where(mask, value, x),
    "sum": lambda x, dim=None, keepdim=False: x.sum(dim, keepdims=keepdim),
    "mean": lambda x, dim, keepdim: x.mean(dim, keepdims=keepdim),
    "prod": lambda x, dim, keepdim: x.prod(dim, keepdims=keepdim),
    "amax": lambda x, dim, keepdim: x.max(dim, keepdims=keepdim),
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "softmax": softmax,
    "argsort": argsort,
    "flip": np.flip,
    "matmul": np.matmul,
    "cat": np.concatenate,
    "stack": np.stack,
    "getitem": lambda x, key: x[key],
    "index_put": index_put,
    "put": put,
    "index_select": index_select,
    "gather": gather,
    "index_add": lambda *args: index_reduce(*args, "sum"),
    "index_copy": lambda *args: index_reduce(*args, None),
    "index_fill": lambda *args: index_reduce(*args, None),
    "index_reduce": index_reduce,
    "scatter": lambda *args: scatter_reduce(*args, None),
    "scatter_add": lambda *args: scatter_reduce(*args, "sum"),
    "scatter_reduce": scatter_reduce,
    "segment_sum": lambda *args: _segments("sum", *args),
    "segment_prod": lambda *args: _segments("prod", *args),
    "segment_mean": lambda *args: _segments("mean", *args),
    "segment_max": lambda *args, fill_value: _segments("amax", *args),
    "segment_softmax": segment_softmax,
}
