"""Waiting for the device, and naming it."""

import io

import pytest
import torch

import wgtensor as wt
import wgtensor.torch
from tests.gpu.support import python
from tests.parity.device.comparison import DEVICE


def recorded(**options):
    event = torch.Event(**options)
    event.record()
    return event


def waiting(x):
    torch.accelerator.current_stream().synchronize()
    return x + 1


WAITS = {
    "the current stream": lambda: torch.accelerator.current_stream().synchronize(),
    "a compiled function": lambda: torch.compile(waiting, backend="eager")(torch.ones(1)),
    "a new stream": lambda: torch.Stream(DEVICE).synchronize(),
    "a stream's query": lambda: torch.Stream().query(),
    "a stream's event": lambda: torch.Stream().record_event().synchronize(),
    "an event": lambda: recorded().synchronize(),
    "an event's query": lambda: recorded().query(),
    "a timed event": lambda: recorded(enable_timing=True),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_reports_a_pending_error(name):
    x = torch.ones(1, device=DEVICE)
    result = x[x.long() + 3]
    with pytest.raises(IndexError):
        WAITS[name]()
    del result


def test_timed_events_tell_their_order():
    start, end = recorded(enable_timing=True), recorded(enable_timing=True)
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0
    with pytest.raises(ValueError, match="enable_timing=True"):
        start.elapsed_time(recorded())


def test_a_timed_event_comes_after_the_ops_that_a_compiled_call_has_put_off():
    @wt.compile
    def dispatches(x):
        before, y = wt.counters().dispatches, x.cumsum(0)
        recorded(enable_timing=True)
        return wt.counters().dispatches - before, y

    count, y = dispatches(torch.arange(3.0).to(DEVICE))
    assert count > 0 and y.tolist() == [0, 1, 3]


def test_streams_of_other_devices_are_as_before():
    x = torch.ones(1, device=DEVICE)
    result = x[x.long() + 3]
    assert torch.Stream("cpu").query() and torch.Stream("cpu").synchronize() is None
    with pytest.raises(IndexError):
        wt.synchronize()
    del result


EARLY_IMPORTS = """
from torch import Event, Stream
from torch.accelerator import current_stream, device_index, memory_allocated, synchronize
class Own(Stream): pass
import gc, weakref, pytest, torch, wgtensor.torch

x = torch.ones(1, device="webgpu")
timed = Event(enable_timing=True)
for wait in (Stream().synchronize, Own().query, timed.record, timed.synchronize, synchronize,
             current_stream().synchronize, Stream().record_event().synchronize):
    result = x[x.long() + 3]
    pytest.raises(IndexError, wait)
for use in (Stream, Event, current_stream, synchronize, lambda _: device_index(3)):
    pytest.raises(RuntimeError, use, "webgpu:3").match("no device webgpu:3")
with device_index(0):
    assert memory_allocated() > 0
pytest.raises(TypeError, setattr, Stream, "query", None)
ended = weakref.ref(timed, lambda _: print("ended"))
del timed, wait
gc.collect()
"""


def test_names_that_were_imported_before_the_device_wait_too():
    done = python("-c", EARLY_IMPORTS)
    assert (done.returncode, done.stdout) == (0, "ended\n"), done.stderr


def sparse(make, *arguments):
    return lambda name: make(*arguments, (1, 1), device=name, check_invariants=False)


def loaded(location, **options):
    torch.save(torch.ones(2), file := io.BytesIO(), **options)
    file.seek(0)
    return torch.load(file, map_location=location)


USES = {
    "map_location": loaded,
    "map_location as a device": lambda name: loaded(torch.device(name)),
    "map_location as a dict": lambda name: loaded({"cpu": name}),
    "the old format": lambda name: loaded(name, _use_new_zipfile_serialization=False),
    "a factory of indices": lambda name: torch.tril_indices(2, 2, device=name),
    "a COO tensor": sparse(torch.sparse_coo_tensor, [[0], [0]], [1.0]),
    "a CSR tensor": sparse(torch.sparse_csr_tensor, [0, 1], [0], [1.0]),
    "sparse zeros": lambda name: torch.zeros(2, 2, layout=torch.sparse_coo, device=name),
    "an empty CSC tensor": lambda name: torch.empty(2, 2, layout=torch.sparse_csc, device=name),
    "moving a COO tensor": lambda name: torch.eye(2).to_sparse().to(name),
    "moving a COO tensor again": lambda name: torch.eye(2).to_sparse().to(DEVICE).to(name),
    "moving a CSR tensor again": lambda name: torch.eye(2).to_sparse_csr().to(DEVICE).to(name),
    "like a COO tensor": lambda name: torch.zeros_like(torch.eye(2).to_sparse(), device=name),
    "a COO tensor of the device's tensors": lambda name: sparse(
        torch.sparse_coo_tensor, torch.zeros(2, 1, device=DEVICE).long(), torch.ones(1).to(DEVICE)
    )(name),
    "a list": lambda name: torch.tensor([1.0], device=name),
    "as_tensor": lambda name: torch.as_tensor(torch.ones(1, device=DEVICE), device=name),
    "Stream": torch.Stream,
    "Event": torch.Event,
    "current_stream": torch.accelerator.current_stream,
    "set_device_index": torch.accelerator.set_device_index,
    "device_index": lambda name: torch.accelerator.device_index(torch.device(name).index),
}


@pytest.mark.parametrize("use", USES)
def test_there_is_only_one_device(use):
    USES[use]("webgpu:0")
    with pytest.raises(RuntimeError, match="there is no device webgpu:3"):
        USES[use]("webgpu:3")
