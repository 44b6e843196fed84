"""Run one call on the CPU and on the device, and compare the results and the gradients."""

import copy

import torch
from torch.utils import _pytree as trees

import wgtensor.torch  # noqa: F401

DEVICE = "webgpu"
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def moved(tree, device=DEVICE):
    """Copies with the same strides and offsets, which share a storage where the originals do."""
    storages, copies = {}, {}

    def move(x):
        if isinstance(x, torch.device) or (isinstance(x, str) and x == "cpu"):
            return torch.device(device)
        if not isinstance(x, torch.Tensor):
            return x
        if id(x) not in copies:
            copies[id(x)] = _copied(x.detach(), device, storages).requires_grad_(x.requires_grad)
        return copies[id(x)]

    return trees.tree_map(move, tree)


def _copied(x, device, storages):
    if x.layout != torch.strided or x.is_neg():
        return x.to(device, copy=True)
    if x.is_conj():
        return _copied(x.conj(), device, storages).conj().detach()
    storage = x.untyped_storage()
    if id(storage) not in storages:
        whole = x.new_empty(0).set_(storage).to(device, copy=True)
        storages[id(storage)] = storage, whole
    return storages[id(storage)][1].as_strided(x.shape, x.stride(), x.storage_offset()).detach()


def tensors_in(tree):
    return [x for x in trees.tree_leaves(tree) if isinstance(x, torch.Tensor)]


def is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def _finite_sizes(x):
    return x.detach().abs().nan_to_num(0, 0, 0)


def _on_host(x):
    if not isinstance(x, torch.Tensor):
        return x
    x = x.detach().cpu()
    return x if x.layout == torch.strided else x.to_dense()


def assert_same(found, expected, tolerance=None, values=True):
    """An element near 0 may be off by as much as a typical one, since terms of that size cancel."""
    found, expected = trees.tree_leaves(found), trees.tree_leaves(expected)
    assert len(found) == len(expected)
    for ours, theirs in zip(map(_on_host, found), map(_on_host, expected)):
        if not isinstance(theirs, torch.Tensor):
            assert not values or ours == theirs or (ours != ours and theirs != theirs), (
                ours,
                theirs,
            )
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (
            ours.shape,
            ours.dtype,
            theirs.shape,
            theirs.dtype,
        )
        if values:
            rtol = tolerance or TOLERANCES[theirs.dtype.to_real()] if is_inexact(theirs) else 0
            sizes = _finite_sizes(theirs) if rtol and theirs.numel() else torch.zeros(1)
            atol = rtol * max(0.1, float(sizes.float().median()))
            torch.testing.assert_close(ours, theirs, rtol=rtol, atol=atol, equal_nan=True)


def widened(tree):
    def widen(x):
        if isinstance(x, torch.Tensor) and is_inexact(x):
            wide = torch.promote_types(x.dtype, torch.float64)
            return x.detach().to(wide).requires_grad_(x.requires_grad)
        return x

    return trees.tree_map(widen, tree)


def assert_as_exact(found, expected, exact):
    """For ill-conditioned results: as near to float64's as the CPU's are, within a factor of 4.

    The CPU can be exact by luck, so its error counts as at least one rounding of the largest.
    """
    sizes = [float(_finite_sizes(x).max()) for x in tensors_in(exact) if x.numel()]
    for ours, theirs, true in zip(*map(tensors_in, (found, expected, exact)), strict=True):
        try:
            assert_same(ours, theirs)
        except AssertionError:
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            errors = [(_on_host(x) - _on_host(true)).abs().max() for x in (ours, theirs)]
            rounding = torch.finfo(ours.dtype).eps * max(sizes) if is_inexact(ours) else 0
            if not (rounding and errors[0] <= 4 * max(errors[1], rounding)):
                raise


def gradients(outputs, inputs):
    """Of a fixed random weighting of the outputs. An unused input gets zeros."""
    outputs = [x for x in tensors_in(outputs) if x.requires_grad]
    inputs = [x for x in inputs if x.requires_grad]
    if not outputs or not inputs:
        return []
    generator = torch.Generator().manual_seed(0)
    outputs = [x if x.layout == torch.strided else x.to_dense() for x in outputs]
    drawn = [torch.promote_types(x.dtype, torch.float32) for x in outputs]
    weights = [
        torch.rand(x.shape, generator=generator, dtype=dtype, device="cpu").to(x)
        for x, dtype in zip(outputs, drawn)
    ]
    return torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)


def without_dropout(module):
    """The two devices draw different numbers."""
    for each in module.modules():
        if isinstance(each, torch.nn.Dropout):
            each.p = 0.0
        for name, rate in vars(each).items():
            if "drop" in name and isinstance(rate, float):
                setattr(each, name, 0.0)
    return module


def run_module(module, device, args, kwargs, select=lambda result: result):
    """The results of a copy of the module, all gradients, and its buffers afterwards."""
    twin = copy.deepcopy(module).to(device)
    args, kwargs = inputs = moved((args, kwargs), device)
    result = select(twin(*args, **kwargs))
    grads = gradients(result, [*tensors_in(inputs), *twin.parameters()])
    return result, grads, list(twin.buffers())


def assert_module_matches(module, args, kwargs=None, select=lambda result: result):
    module = without_dropout(module)
    if any(map(torch.nn.parameter.is_lazy, module.parameters())):
        module(*args)
    found, expected = (run_module(module, x, args, kwargs or {}, select) for x in (DEVICE, "cpu"))
    assert all(x.device.type == DEVICE for x in tensors_in(found[:2]))
    assert_same(found, expected)
