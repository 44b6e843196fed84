"""A mock of torch_scatter 2.1, element by element. As there, one kernel claims every device."""

import itertools
import math
from functools import partial

import torch

_LIBRARY = torch.library.Library("torch_scatter", "FRAGMENT")


def _spread(index, like, dim):
    assert index.is_cpu and like.is_cpu, "torch_scatter's own kernel got a tensor on the device"
    index = index[(None,) * dim] if index.dim() == 1 else index
    index = index[(..., *[None] * (like.dim() - index.dim()))]
    return index.expand(*like.shape[:dim], -1, *like.shape[dim + 1 :])


def _reduced(reduce, src, dim, size, members, out=None, rounding="trunc"):
    """`members(line, group)` gives the places along one line of `src` that are in a group."""
    shape = [*src.shape[:dim], size, *src.shape[dim + 1 :]]
    values, places = [], []
    for at in itertools.product(*map(range, shape)):
        line = (*at[:dim], slice(None), *at[dim + 1 :])
        own, place = members(line, at[dim]), src.shape[dim]
        value = src.new_tensor(reduce == "mul") if out is None else out[at].clone()
        if reduce in ("min", "max"):
            sign = 1 if reduce == "max" else -1
            best = -math.inf if out is None else sign * value
            for each in own:
                if sign * src[line][each] > best:
                    value, place, best = src[line][each], each, sign * src[line][each]
        elif reduce == "mul":
            value = value * src[line][own].prod()
        else:
            mode = None if src.is_floating_point() else rounding
            count = max(len(own), 1) if reduce == "mean" else 1
            value = (value + src[line][own].sum()).div(count, rounding_mode=mode)
        values.append(value)
        places.append(place)
    found = torch.stack(values).view(shape)
    found = found if out is None else out.copy_(found)
    return (found, torch.tensor(places).view(shape)) if reduce in ("min", "max") else found


def _scatter(reduce, src, index, dim, out, size, rounding="floor"):
    dim %= src.dim()
    index = _spread(index, src, dim)
    size = (size or int(index.max()) + 1) if out is None else out.shape[dim]

    def members(line, group):
        return [place for place, each in enumerate(index[line].tolist()) if each == group]

    return _reduced(reduce, src, dim, size, members, out, rounding)


def _coo(reduce, src, index, out, size):
    return _scatter(reduce, src, index, index.dim() - 1, out, size, "trunc")


def _csr(reduce, src, indptr, out):
    dim = indptr.dim() - 1
    pointers = _spread(indptr, src, dim)

    def members(line, group):
        return [*range(*pointers[line][group : group + 2].tolist())]

    return _reduced(reduce, src, dim, indptr.shape[-1] - 1, members)


def _gather_coo(src, index, out):
    return src.gather(index.dim() - 1, _spread(index, src, index.dim() - 1))


def _gather_csr(src, indptr, out):
    return _gather_coo(src, torch.repeat_interleave(indptr.diff()), out)


def _define(name, arguments, kernel):
    result = "(Tensor, Tensor)" if "min" in name or "max" in name else "Tensor"
    _LIBRARY.define(f"{name}(Tensor _0, Tensor _1, {arguments}) -> {result}")
    _LIBRARY.impl(name, kernel, "CompositeImplicitAutograd")


for _reduce in ("sum", "mean", "min", "max", "mul"):
    _define(f"scatter_{_reduce}", "int _2, Tensor? _3, int? _4", partial(_scatter, _reduce))
    if _reduce != "mul":
        _define(f"segment_{_reduce}_coo", "Tensor? _2, int? _3", partial(_coo, _reduce))
        _define(f"segment_{_reduce}_csr", "Tensor? _2", partial(_csr, _reduce))
_define("gather_coo", "Tensor? _2", _gather_coo)
_define("gather_csr", "Tensor? _2", _gather_csr)


def segment_csr(src, indptr, reduce):
    found = getattr(torch.ops.torch_scatter, f"segment_{reduce}_csr")(src, indptr, None)
    return found[0] if reduce in ("min", "max") else found


def scatter_max(src, index, dim, dim_size):
    return torch.ops.torch_scatter.scatter_max(src, index, dim, None, dim_size)
