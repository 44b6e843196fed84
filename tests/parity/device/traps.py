"""Inputs that can end the process or go unnoticed. `test_traps.py` runs each in a process."""

import copy
import io
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
from contextlib import suppress

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import wgtensor as wt
import wgtensor.torch

DEVICE = "webgpu"
RNN = (False, 1, 0.0, False, False)  # No biases, one layer, and nothing else.
FORKING = {"multiprocessing_context": "fork"}


def leaf(*values):
    return torch.tensor(values, device=DEVICE, requires_grad=True)


def assert_still_works():
    x = leaf(1.0, 2.0)
    (x * x).sum().backward()
    assert x.grad.tolist() == [2, 4]


def moving_keeps_tied_weights():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    weight = model[1].weight = model[0].weight
    for device in (DEVICE, "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight and weight.device.type == device


def assigning_data_replaces_the_values():
    weight = nn.Parameter(torch.zeros(2, device=DEVICE))
    weight.data = torch.ones(3, device=DEVICE)
    assert (weight + 1).tolist() == [2, 2, 2]


def lazy_layers_take_their_shape_on_the_device():
    layer = nn.LazyLinear(3).to(DEVICE)
    layer(torch.ones(2, 5, device=DEVICE)).sum().backward()
    assert layer.weight.grad.tolist() == [[2] * 5] * 3
    assert nn.LazyLinear(3, device=DEVICE).half().cpu().has_uninitialized_params()


def an_error_in_a_backward_pass_reaches_the_caller():
    def fail(*_):
        raise KeyError("mine")

    class Failing(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(fail)

    def hooked(x, register):
        y = x * 2
        register(x, y)
        return y

    def unpacking(x):
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, fail):
            return x * x

    for build in [
        Failing.apply,
        unpacking,
        lambda x: hooked(x, lambda x, y: x.register_hook(fail)),
        lambda x: hooked(x, lambda x, y: y.register_hook(fail)),
        lambda x: hooked(x, lambda x, y: y.grad_fn.register_hook(fail)),
        lambda x: hooked(x, lambda x, y: y.grad_fn.register_prehook(fail)),
        lambda x: hooked(x, lambda x, y: x.register_post_accumulate_grad_hook(fail)),
        lambda x: torch.utils.checkpoint.checkpoint(Failing.apply, x, use_reentrant=True),
    ]:
        with pytest.raises(KeyError, match="mine"):
            build(leaf(1.0)).sum().backward()
        assert_still_works()


def ctrl_c_is_an_ordinary_error_in_either_pass():
    def press_after(seconds):
        threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()

    # Python drops an exception that is raised inside any library's finalizer.
    sys.unraisablehook = lambda dropped: dropped.exc_type is KeyboardInterrupt and press_after(0.01)
    x = leaf(1.0)
    for attempt in range(300):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does.
        (x * 1.0).backward()
        with pytest.raises(KeyboardInterrupt):
            press_after(attempt / 50_000)
            while True:
                torch.autograd.grad((x * 1.0).view(1).t().view(1).t(), x)
    assert_still_works()


def a_backward_pass_shares_the_callers_state():
    x, draws = leaf(1.0), []
    x.register_hook(lambda grad: draws.append(torch.rand(3, device=DEVICE).tolist()))
    torch.manual_seed(1)
    x.sum().backward()
    torch.manual_seed(1)
    assert draws == [torch.rand(3, device=DEVICE).tolist()]
    x = leaf(1.0)
    x.register_hook(lambda grad: grad[grad.long() + 5])
    with pytest.raises(IndexError, match="6"):
        x.sum().backward()
        x.grad.cpu()


def copies_keep_values_and_sharing():
    def through_a_file(tensors, **options):
        with tempfile.TemporaryFile() as file:
            torch.save(tensors, file, **options)
            file.seek(0)
            return torch.load(
                file, weights_only=not options
            )  # Newer versions ask it of the old format.

    for dtype in (torch.float32, torch.int64, torch.bfloat16, torch.uint8):
        base = torch.arange(7, device=DEVICE).to(dtype)
        for copied in (
            copy.deepcopy,
            through_a_file,
            lambda x: through_a_file(x, _use_new_zipfile_serialization=False),
        ):
            whole, part = copied([base, base[1::2]])
            part += 10
            assert (whole.device, whole.dtype) == (base.device, dtype)
            assert whole.tolist() == [0, 11, 2, 13, 4, 15, 6] and base.tolist() == [*range(7)]
        part = pickle.loads(pickle.dumps(base[1::2]))
        assert part.device == base.device and part.tolist() == [1, 3, 5]


def loading_can_change_the_device():
    for source, target in [("cpu", DEVICE), (DEVICE, "cpu")]:
        torch.save(torch.arange(3, device=source), file := io.BytesIO())
        file.seek(0)
        found = torch.load(file, map_location=target)
        assert found.device.type == target and found.tolist() == [0, 1, 2]


def storages_need_no_allocator():
    storage = torch.UntypedStorage(8, device=DEVICE).fill_(1)
    assert storage.tolist() == storage.clone().cpu().tolist() == [1] * 8
    storage[1] = 7
    assert storage.resize_(12).nbytes() == 12 and storage[1] == 7
    assert torch.UntypedStorage([1, 2], device=DEVICE).tolist() == [1, 2]
    assert torch.UntypedStorage(4).to(device=DEVICE).device.type == DEVICE
    assert torch.ones(2, device=DEVICE).new(3).shape == (3,)


def nothing_reads_through_a_false_address():
    x = torch.ones(4, device=DEVICE)
    storage = x.untyped_storage()
    for attempt in (
        x.numpy,
        x.__dlpack__,
        lambda: torch.from_dlpack(x).cpu(),
        lambda: torch.utils.dlpack.from_dlpack(torch.utils.dlpack.to_dlpack(x)).cpu(),
        lambda: torch.empty(0).set_(storage).sum(),
        lambda: x.apply_(abs),
        lambda: x.share_memory_(),
        lambda: storage[1:3].tolist(),
        lambda: torch.asarray(storage, device="cpu").sum(),
        lambda: x.to_mkldnn(),
        lambda: torch.gru(x[:, None], x[:1].long(), x.new_ones(1, 1, 1), [x[:3, None]] * 2, *RNN),
        lambda: torch.choose_qparams_optimized(x, 4, 2, 0.1, 4),
        lambda: torch._sobol_engine_initialize_state_(x.new_ones(1, 30).long(), 1),
        lambda: torch.nested.as_nested_tensor([leaf(1.0), leaf(1.0, 2.0)]),
        lambda: torch.nested.as_nested_tensor(leaf(1.0, 2.0).view(1, 2)),
        lambda: torch.nested.nested_tensor([[1.0], [2.0, 3.0]], device=DEVICE, requires_grad=True),
        lambda: torch.nested.as_nested_tensor([torch.ones(2, requires_grad=True)]).to(DEVICE) * 2,
        lambda: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8),
        lambda: torch.empty(2, dtype=torch.qint8, device=DEVICE),
        lambda: torch.Generator(DEVICE),
        lambda: torch.Event(DEVICE).record(),
        lambda: torch.Stream(DEVICE).synchronize(),
        lambda: x.as_strided((100,), (1,)).cpu(),
        lambda: torch.accelerator.empty_host_cache(),
        lambda: torch.accelerator.Graph().capture_begin(),
    ):
        with suppress(Exception):  # Any error will do, but not a crash.
            attempt()
    assert x.tolist() == [1] * 4
    assert_still_works()


def dynamo_stays_out_of_the_kernels():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend)
    def broken(x):
        return x[(x > 0).nonzero().flatten()] + int(x.sum())

    assert broken(torch.tensor([-1.0, 3.0], device=DEVICE)).tolist() == [5]
    traces = [node.meta.get("stack_trace") or "" for each in graphs for node in each.graph.nodes]
    assert traces and not any(os.path.dirname(wt.__file__) + os.sep in each for each in traces)


def loaders_pin_and_copy_without_blocking():
    data = TensorDataset(torch.arange(6.0))
    assert_still_works()  # The workers are forked from a process that has the device open.
    for options in ({}, {"num_workers": 1, **FORKING}):
        batches = DataLoader(data, 3, pin_memory=True, **options)
        moved = [x.to(DEVICE, non_blocking=True) for (x,) in batches]
        assert [x.to("cpu", non_blocking=True).tolist() for x in moved] == [[0, 1, 2], [3, 4, 5]]


def a_worker_that_sends_a_device_tensor_is_an_error_and_no_hang():
    with pytest.raises(RuntimeError, match="cannot share a webgpu tensor"):
        list(DataLoader([torch.ones(2, device=DEVICE)], None, num_workers=1, **FORKING))


def recurrent_layers_match():
    for kind in (nn.LSTM, nn.GRU):
        layer, x = kind(3, 4, 2, bidirectional=True), torch.randn(5, 2, 3)
        twin = copy.deepcopy(layer).to(DEVICE)
        outputs = layer(x)[0], twin(x.to(DEVICE))[0].cpu()
        (outputs[0] + outputs[1]).sum().backward()
        torch.testing.assert_close(*outputs)
        torch.testing.assert_close(layer.weight_hh_l0.grad, twin.weight_hh_l0.grad.cpu())


def sparse_matrices_multiply():
    dense = torch.tensor([[0.0, 2.0], [3.0, 0.0]], device=DEVICE)
    for matrix in (dense.to_sparse(), dense.to_sparse_csr()):
        for each in (matrix, copy.deepcopy(matrix.to_sparse()), pickle.loads(pickle.dumps(matrix))):
            assert (each @ dense).tolist() == [[6, 0], [0, 6]]
        assert "nnz=2" in repr(matrix)


def mixed_devices_and_lossy_writes_are_refused():
    x, host = torch.ones(2, 2, device=DEVICE), torch.ones(2, 2)
    for attempt in (
        lambda: x + host,
        lambda: host.add_(x),
        lambda: x @ host,
        lambda: torch.cat([x, host]),
        lambda: torch.where(host > 0, x, x),
        lambda: x.index_select(0, torch.tensor([0])),
        lambda: host[x.long()],
    ):
        with pytest.raises(RuntimeError, match="device"):
            attempt()
    for attempt in (lambda: x.long().add_(x), lambda: x.long().div_(2), lambda: x.bool().add_(1)):
        with pytest.raises(RuntimeError, match="can't be cast"):
            attempt()
    assert (x + torch.tensor(1.0)).sum().item() == 8


def edge_keys_have_64_bits():
    from torch_geometric.utils import to_undirected

    nodes = 10**6
    edges = torch.randint(nodes, (2, 50_000))
    edges[:, 0] = torch.tensor([nodes - 1, nodes - 2])
    found = to_undirected(edges.to(DEVICE), num_nodes=nodes)
    assert torch.equal(found.cpu(), to_undirected(edges, num_nodes=nodes))


def the_accelerator_synchronizes():
    x = torch.ones(1, device=torch.accelerator.current_accelerator())
    x[x.long() + 3]
    with pytest.raises(IndexError):
        torch.accelerator.synchronize()


def a_lazily_negated_view_loads_and_computes():
    torch.save(torch.tensor([1 + 2j, 3 + 4j]).conj().imag, file := io.BytesIO())
    file.seek(0)
    x = torch.load(file, map_location=DEVICE)
    assert (x + 1).tolist() == [-1, -3] and x.cpu().tolist() == [-2, -4] and x[1].item() == -4
    assert x.add_(1).tolist() == copy.deepcopy(x).tolist() == [-1, -3]
    assert x.copy_(torch.tensor([5, 6])).half().tolist() == [5, 6]
    assert x.fill_(7).sum().item() == 14


def a_conjugated_view_crosses_both_ways():
    z = torch.ones(2, device=DEVICE).view(torch.complex64).conj()
    assert z.cpu().tolist() == copy.deepcopy(z).tolist() == [1 - 1j]
    assert z.copy_(torch.tensor([2j]).conj()).item() == -2j and z.imag.item() == -2


def a_child_can_use_the_device_after_its_parent_has_asked_about_it():
    accelerator = torch.accelerator
    assert accelerator.is_available() and accelerator.memory_stats()["num_device_alloc"] == 0
    for name in ("synchronize", "empty_cache", "reset_peak_memory_stats", "max_memory_reserved"):
        getattr(accelerator, name)()
    accelerator.current_stream().record_event(torch.Event(enable_timing=True)).synchronize()
    torch.Generator(DEVICE).manual_seed(torch.seed()).get_state()
    child = multiprocessing.get_context("fork").Process(target=assert_still_works)
    child.start()
    child.join()
    assert child.exitcode == 0


def the_first_tensor_may_come_from_a_compiled_graph_or_be_a_fake():
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        fake = torch.ones(2, device=DEVICE, requires_grad=True)
        assert torch.autograd.grad(fake.sin().sum(), fake)[0].device.type == DEVICE
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    torch.compile(lambda x: x.to(DEVICE).square().sum())(x).backward()
    assert x.grad.tolist() == [2, 4]


def training_steps_match_the_cpus():
    def trained(layer, x):
        optimizer = torch.optim.AdamW(layer.parameters(), eps=1e-3)
        for _ in range(3):
            optimizer.zero_grad()
            (layer(x) - x).square().sum().backward()
            nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
            optimizer.step()
        return [each.cpu() for each in layer.parameters()]

    layer, x = nn.TransformerEncoderLayer(8, 2, 16, 0.0), torch.randn(3, 2, 8)
    found = trained(copy.deepcopy(layer).to(DEVICE), x.to(DEVICE))
    torch.testing.assert_close(found, trained(layer, x))


TRAPS = [
    each
    for each in list(globals().values())
    if getattr(each, "__module__", "") == __name__ and each not in (leaf, assert_still_works)
]
