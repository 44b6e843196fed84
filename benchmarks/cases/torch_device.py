"""The PyTorch device: what a tiny op costs the host, and what fusion saves PyG."""

import copy
import functools
import importlib.util
import time

import numpy as np

import wgtensor as wt
from benchmarks import libraries
from benchmarks.cases.common import floats, integers
from benchmarks.harness import Case, Ratio

CHAIN = 2000
# Each keeps the shape and the size of its first argument's values.
OPS = {
    "add": lambda x, matrix, ids: x + matrix,
    "relu": lambda x, matrix, ids: x.relu(),
    "add_": lambda x, matrix, ids: x.add_(matrix),
    "mm": lambda x, matrix, ids: x @ matrix,
    "index_select": lambda x, matrix, ids: x.index_select(0, ids),
}


@functools.cache
def device_library():
    import wgtensor.torch  # noqa: F401

    library = libraries.Torch("PyTorch device", "webgpu")
    library.wait = wt.synchronize
    return library


def _if_installed(contenders):
    return contenders if importlib.util.find_spec("torch_geometric") else {}


def torch_op():
    ids = np.roll(np.arange(8, dtype=np.int32), 1)
    arrays = integers(0, 9, 8, 8).astype(np.float32), np.eye(8, dtype=np.float32)[ids], ids

    def contender(op, is_on_device):
        def chain(x, *others):
            x, started = x.clone(), time.thread_time()
            for _ in range(CHAIN):
                x = op(x, *others)
            library.wait()
            return x, time.thread_time() - started

        reference = libraries.torches()[0]
        library = device_library() if is_on_device else reference
        tensors = list(map(library.tensor, arrays))
        expected = reference.read(chain(*map(reference.tensor, arrays))[:1])
        timed = library.contender(lambda: chain(*tensors), expected, own_seconds=lambda x: x[1])
        timed.read = lambda output: library.read(output[:1])
        return timed

    contenders = {
        f"{name}, {way}": functools.partial(contender, op, way == "device")
        for name, op in OPS.items()
        for way in ("device", "CPU")
    }
    ratios = [Ratio(f"{name}, device", f"{name}, CPU", 10) for name in OPS]
    title = "the calling thread's CPU time for a tiny op through PyTorch, with its share of submits"
    return Case(
        title, _if_installed(contenders), ratios, ops_per_call=dict.fromkeys(contenders, CHAIN)
    )


def torch_gcn():
    nodes, edges, width = 50_000, 400_000, 64
    arrays = floats(0, nodes, width), integers(1, nodes, 2, edges)

    def contender(fuse_loss=lambda loss: loss, fuse_step=lambda step: step):
        library = device_library()
        import torch
        from torch_geometric.nn import GCNConv

        def build(layer, library, fuse_loss=lambda loss: loss):
            tensors = list(map(library.tensor, arrays))
            loss = fuse_loss(lambda x, edges: layer(x, edges).square().mean())
            # With no learning rate, every step has the same gradient to check.
            optimizer = torch.optim.SGD(layer.parameters(), lr=0.0)

            def step():
                optimizer.zero_grad()
                loss(*tensors).backward()
                optimizer.step()
                return (layer.lin.weight.grad,)

            return step

        layer, cpu = GCNConv(width, width), libraries.torches()[0]
        step = build(copy.deepcopy(layer).to(library.device), library, fuse_loss)
        return library.contender(fuse_step(step), cpu.read(build(layer, cpu)()))

    def with_dynamo(loss):
        return device_library().api.compile(loss, backend="wgtensor")

    contenders = {
        "unfused": contender,
        "wt.compile": functools.partial(contender, fuse_step=wt.compile),
        "torch.compile": functools.partial(contender, fuse_loss=with_dynamo),
    }
    ratios = [
        ratio
        for name in ("wt.compile", "torch.compile")
        for ratio in (Ratio(name, "unfused", 1 / 3, of="memory"), Ratio(name, "unfused"))
    ]
    title = "a step of PyG's GCNConv, 50,000 nodes, 400,000 edges, width 64"
    return Case(title, _if_installed(contenders), ratios)


CASES = {case.__name__: case for case in (torch_op, torch_gcn)}
