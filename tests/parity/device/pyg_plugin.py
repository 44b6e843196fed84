"""A pytest plugin for PyTorch Geometric's own tests. It runs them offline, and records each result.

`--place` is `cpu`, `imported` for the CPU after `import wgtensor.torch`, or `webgpu`. There the
device is the default, and is also what a test gets that takes a `device`. Layers are moved to it.
"""

import importlib
import json
import os
import socket
from pathlib import Path

import pytest
import torch
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)


def pytest_addoption(parser):
    parser.addoption("--place", choices=["cpu", "imported", "webgpu"], required=True)
    parser.addoption("--results", type=Path, required=True, help="gains a line for each test")
    parser.addoption("--only", type=Path, help="a JSON list of the tests to run")


def _refuse(*args, **kwargs):
    raise OSError("these tests run offline")


def _on_device(module, name, x):
    """`torch.Tensor(n)` ignores the default device, and the tests never call a layer's `to`."""
    if x is None or not x.is_cpu or torch.nn.parameter.is_lazy(x):
        return None
    moved = x.detach().to("webgpu")
    return type(x)(moved, x.requires_grad) if isinstance(x, torch.nn.Parameter) else moved


def pytest_configure(config):
    socket.getaddrinfo = _refuse
    if config.option.place != "cpu":
        importlib.import_module("wgtensor.torch")
    testing = importlib.import_module("torch_geometric.testing")
    testing.onlyOnline = pytest.mark.skip(reason="it downloads")
    if config.option.place == "webgpu":
        torch.set_default_device("webgpu")
        register_module_parameter_registration_hook(_on_device)
        register_module_buffer_registration_hook(_on_device)
        os.register_at_fork(after_in_child=lambda: torch.set_default_device(None))


def pytest_collection_modifyitems(config, items):
    if config.option.only:
        wanted = set(json.loads(config.option.only.read_text()))
        items[:] = [item for item in items if item.nodeid in wanted]


def _record(item, outcome, cause=""):
    with item.config.option.results.open("a") as file:
        print(json.dumps([item.nodeid, outcome, cause]), file=file)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    _record(item, "failed", "the process ended")  # A later line replaces this one.
    torch.manual_seed(0)
    if item.config.option.place != "webgpu":
        return (yield)
    if isinstance(item.funcargs.get("device"), torch.device):
        item.funcargs["device"] = torch.device("webgpu", 0)
    try:
        return (yield)
    finally:
        torch.webgpu.synchronize()  # An error that the device finds belongs to this test.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" or not report.passed:
        _record(item, report.outcome, report.longreprtext if report.failed else "")
    return report
