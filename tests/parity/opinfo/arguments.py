"""Turns an OpInfo sample into fresh arguments for either library."""

import numpy as np
import torch

import wgtensor as wt

NAMES = ("float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
SAMPLED = {getattr(torch, name): name for name in NAMES}
DTYPES = SAMPLED | {getattr(torch, name): name for name in ("float64", "complex64", "complex128")}


def counterpart(dtype):
    return getattr(wt, DTYPES[dtype])


def to_numpy(tensor):
    tensor = tensor.detach().clone()  # PyTorch cannot read a gradient that it knows to be zero.
    return (tensor.float() if tensor.dtype in (torch.bfloat16, wt.bfloat16) else tensor).numpy()


def flatten(tree):
    """The leaves of nested lists, tuples and dicts, in order."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [leaf for branch in tree for leaf in flatten(branch)]
    return [tree]


def sample_leaves(sample):
    return flatten([sample.input, sample.args, sample.kwargs])


def fills_its_storage(tensor):
    return tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()


def _copy_tensor(library, tensor, keep_layout):
    tensor = tensor.detach()
    dtype = tensor.dtype
    if library is wt:
        dtype = counterpart(dtype) if dtype in DTYPES else None
    if fills_its_storage(tensor) or not keep_layout or not tensor.numel():
        return library.tensor(np.array(to_numpy(tensor), order="C"), dtype=dtype)
    length = tensor.untyped_storage().nbytes() // tensor.element_size()
    storage = library.tensor(to_numpy(tensor.as_strided((length,), (1,), 0)), dtype=dtype)
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


def _translate(value):
    """wgtensor's counterpart of an argument. What has none is passed on, for it to refuse."""
    if isinstance(value, torch.dtype):
        return counterpart(value) if value in DTYPES else value
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return wt.zeros(0).device
    return value


class Arguments:
    """A sample's arguments as one library's own objects, with the sample's strides.

    `leaves` are the tensors to differentiate by. With `writable`, the first argument may be
    written in place: it is contiguous, and it is not a leaf. With `widened`, floats are float64.
    """

    def __init__(self, library, sample, *, writable, widened=False):
        self.library = library
        self.leaves = []
        self._widened = widened
        first = self._convert(sample.input, keep_layout=not writable)
        if writable and isinstance(first, library.Tensor):
            first = first.clone()
        self.args = (first, *self._convert(sample.args))
        self.kwargs = {name: self._convert(value) for name, value in sample.kwargs.items()}

    def _convert(self, value, keep_layout=True):
        if isinstance(value, torch.Tensor):
            tensor = _copy_tensor(self.library, value, keep_layout)
            if self._widened and value.is_floating_point():
                tensor = tensor.double()
            if value.requires_grad:
                self.leaves.append(tensor.requires_grad_())
            return tensor
        if isinstance(value, list | tuple):
            items = [self._convert(item, keep_layout) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if self._widened and isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        return _translate(value) if self.library is wt else value
