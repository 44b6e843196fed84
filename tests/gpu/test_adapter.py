"""Choosing an adapter, baseline mode, the command line, and having no driver."""

import os
import sys
from types import SimpleNamespace

import pytest

import wgtensor as wt
from tests.gpu.support import in_new_process, linux_only, python
from wgtensor.__main__ import failed_checks, main
from wgtensor.gpu import adapter, device, native

NO_DRIVERS = dict.fromkeys(
    ["VK_ICD_FILENAMES", "VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"], os.devnull
)

MACHINE = [
    ("llvmpipe", "OpenGL", "CPU"),
    ("llvmpipe", "Vulkan", "CPU"),
    ("Small GPU", "Vulkan", "IntegratedGPU"),
    ("Big GPU", "OpenGL", "DiscreteGPU"),
    ("Big GPU", "Vulkan", "DiscreteGPU"),
]


def list_adapters(monkeypatch, rows):
    fields = ("device", "backend_type", "adapter_type")
    found = [
        SimpleNamespace(info=dict(zip(fields, row), description="", vendor_id=0)) for row in rows
    ]
    monkeypatch.setattr(native.load(), "enumerate_adapters_sync", lambda: found)


@pytest.fixture
def machine(monkeypatch):
    """Stands in for a computer with several adapters, which wgpu lists worst first."""
    list_adapters(monkeypatch, MACHINE)
    monkeypatch.delenv("WGTENSOR_ADAPTER", raising=False)
    monkeypatch.delenv("WGPU_BACKEND_TYPE", raising=False)


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({}, "Big GPU, Vulkan, discrete"),
        ({"WGTENSOR_ADAPTER": "small"}, "Small GPU, Vulkan, integrated"),
        ({"WGTENSOR_ADAPTER": "LLVM"}, "llvmpipe, Vulkan, software"),
        ({"WGTENSOR_ADAPTER": "opengl"}, "Big GPU, OpenGL, discrete"),
        ({"WGTENSOR_ADAPTER": "#2"}, "Small GPU, Vulkan, integrated"),
        ({"WGTENSOR_ADAPTER": "llvm", "WGPU_BACKEND_TYPE": "OpenGL"}, "llvmpipe, OpenGL, software"),
    ],
)
def test_choice(machine, monkeypatch, variables, chosen):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert str(adapter.describe(adapter.choose_adapter())) == chosen


@pytest.mark.parametrize(
    ("wanted", "names"),
    [("", "A1 B1 A2 A1"), ("GPU A", "A1 A2 A1 A2"), ("#1", "B1 B1 B1 B1")],
)
def test_local_ranks_take_the_best_adapters_in_turn(machine, monkeypatch, wanted, names):
    rows = [(f"GPU {name}", "Vulkan", "DiscreteGPU") for name in ("A1", "B1", "A2")]
    list_adapters(monkeypatch, [*rows, ("GPU A1", "OpenGL", "DiscreteGPU"), *MACHINE[:3]])
    monkeypatch.setenv("WGTENSOR_ADAPTER", wanted)
    for rank, name in [*enumerate(names.split()), (-1, names[:2])]:
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        assert str(adapter.describe(adapter.choose_adapter())) == f"GPU {name}, Vulkan, discrete"
    monkeypatch.setenv("LOCAL_RANK", "first")
    with pytest.raises(ValueError, match="LOCAL_RANK must be an integer"):
        adapter.choose_adapter()


def test_adapters_are_listed_best_first(machine):
    kinds = [each.kind for each in wt.adapters()]
    assert kinds == ["discrete", "discrete", "integrated", "software", "software"]


@pytest.mark.parametrize("wanted", ["quantum", "#5"])
def test_no_match_lists_what_there_is(machine, monkeypatch, wanted):
    monkeypatch.setenv("WGTENSOR_ADAPTER", wanted)
    with pytest.raises(wt.NoAdapterError, match=f"WGTENSOR_ADAPTER={wanted}.*Big GPU.*llvmpipe"):
        adapter.choose_adapter()


@in_new_process()
def test_importing_and_asking_for_figures_open_no_device():
    wt.manual_seed(1)
    wt.synchronize()
    assert not any(wt.counters()) and not any(wt.memory.stats())
    assert not [name for name in sys.modules if name.partition(".")[0] == "wgpu"]
    assert wt.adapters() and not device.is_open()
    assert wt.adapter_info() in wt.adapters() and device.is_open()


@in_new_process(WGTENSOR_BASELINE="1")
def test_baseline_mode_has_the_default_limits_and_no_feature():
    raw = device.get().raw
    assert not raw.features
    assert raw.limits["max-storage-buffers-per-shader-stage"] == 8
    assert raw.limits["max-compute-invocations-per-workgroup"] == 256
    assert raw.limits["max-compute-workgroup-storage-size"] == 2**14
    assert raw.limits["max-storage-buffer-binding-size"] == 2**27
    assert failed_checks() == []
    many = [wt.full((5,), float(n)) for n in range(20)]
    assert wt.compile(sum)(many).tolist() == [190] * 5  # More buffers than one kernel can bind.
    with pytest.raises(wt.OutOfMemoryError, match="limit of 268,435,456 bytes"):
        wt.zeros(2**26 + 1)
    with pytest.raises(RuntimeError, match="profile: needs timestamp"), wt.profile():
        pass


def test_command_line_reports_and_checks_the_adapter():
    done = python("-m", "wgtensor", XDG_RUNTIME_DIR=None)
    assert done.returncode == 0 and "XDG_RUNTIME_DIR" not in done.stderr
    assert str(wt.adapter_info()) in done.stdout
    assert f"{device.get().max_binding:,} bytes" in done.stdout
    assert done.stdout.split()[-2:] == ["self-check:", "passed"]


def test_self_check_fails_on_a_wrong_answer(monkeypatch, capsys):
    right = wt.segment_sum
    monkeypatch.setattr(wt, "segment_sum", lambda *args: right(*args) + 1)
    assert main() == 1
    assert "FAILED: segment_sum" in capsys.readouterr().out


@linux_only
@in_new_process(**NO_DRIVERS)
def test_without_a_driver_every_op_says_how_to_install_one():
    assert wt.adapters() == []
    for op in (lambda: wt.ones(1), lambda: wt.tensor([1]), wt.adapter_info):
        with pytest.raises(wt.NoAdapterError, match="apt-get install mesa-vulkan-drivers"):
            op()


@linux_only
def test_command_line_without_a_driver():
    done = python("-m", "wgtensor", **NO_DRIVERS)
    assert done.returncode == 1
    assert "apt-get install" in done.stderr and "Traceback" not in done.stderr
