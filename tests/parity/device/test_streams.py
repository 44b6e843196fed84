"""Waiting for the device, and naming it."""

import io

import pytest
import torch

import wgtensor as wt
import wgtensor.torch
from tests.parity.device.comparison import DEVICE


def recorded(**options):
    event = torch.Event(**options)
    event.record()
    return event


WAITS = {
    "the current stream": lambda: torch.accelerator.current_stream().synchronize(),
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


def test_streams_of_other_devices_are_as_before():
    x = torch.ones(1, device=DEVICE)
    result = x[x.long() + 3]
    assert torch.Stream("cpu").query() and isinstance(torch.Stream.__base__("cpu"), torch.Stream)
    with pytest.raises(IndexError):
        wt.synchronize()
    del result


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
