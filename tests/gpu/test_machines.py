"""A GPU is not passed over in silence, and one that shares the host's memory has a budget."""

import functools
import os
import warnings

import pytest

import wgtensor as wt
from tests.gpu import mock
from tests.gpu.support import linux_only, on_mock_gpu
from wgtensor.gpu import adapter, pool, unseen

AMD, VIRTIO = "0x1002\n", "0x1af4\n"
VENDOR = "sys/class/drm/renderD128/device/vendor"


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "vendors", "cure"),
    [
        ({"dev/nvidia3": ""}, [], "NVIDIA_DRIVER_CAPABILITIES"),
        ({"dev/nvidia0": ""}, [0x8086], "NVIDIA_DRIVER_CAPABILITIES"),
        ({"dev/dri/renderD128": "", VENDOR: AMD}, [], "mesa-vulkan-drivers"),
        ({"dev/dxg": ""}, [], "WSL"),
        ({"dev/nvidia0": ""}, [unseen.NVIDIA], None),
        ({"dev/nvidiactl": ""}, [], None),
        ({"dev/dri/renderD128": "", VENDOR: AMD}, [0x1002], None),
        ({"dev/dri/renderD128": "", VENDOR: VIRTIO}, [], None),
        ({"dev/dri/renderD128": ""}, [], None),
    ],
)
def test_the_cure_fits_the_machine(tmp_path, files, vendors, cure):
    found = unseen.unseen_gpu(vendors, machine(tmp_path, files))
    assert found is None if cure is None else cure in found


def test_a_gpu_that_the_user_may_not_open(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    root = machine(tmp_path, {"dev/dri/renderD128": "", VENDOR: AMD})
    assert "Join its group" in unseen.unseen_gpu([], root)


@linux_only
def test_a_container_without_nvidias_graphics_libraries(tmp_path, monkeypatch):
    root = machine(tmp_path, {"dev/nvidia0": ""})
    others = [x for x in adapter.find_adapters() if x.info["vendor_id"] != unseen.NVIDIA]
    monkeypatch.setattr(adapter, "unseen_gpu", functools.partial(unseen.unseen_gpu, root=root))
    monkeypatch.setattr(adapter, "find_adapters", lambda: others)
    monkeypatch.delenv("WGTENSOR_ADAPTER", raising=False)
    with pytest.warns(UserWarning, match="running on .*NVIDIA_DRIVER_CAPABILITIES"):
        chosen = adapter.choose_adapter()
    monkeypatch.setenv("WGTENSOR_ADAPTER", adapter.describe(chosen).name)
    with warnings.catch_warnings(action="error"):
        adapter.choose_adapter()
    others.clear()
    with pytest.raises(wt.NoAdapterError, match="NVIDIA_DRIVER_CAPABILITIES") as raised:
        adapter.choose_adapter()
    assert "mesa" not in str(raised.value)


@pytest.mark.parametrize("version", [0, 1])
@linux_only
def test_a_containers_limit_lowers_the_budget(tmp_path, monkeypatch, version):
    paths = [tmp_path / name for name in ("new", "old")]
    paths[version].write_text("3000\n")
    monkeypatch.setattr(pool, "CONTAINER_LIMITS", paths)
    assert pool.default_limits("software").total_bytes == 1500
    assert pool.default_limits("discrete").total_bytes == pool.UNLIMITED


@on_mock_gpu(WGTENSOR_POISON=None)
def test_an_integrated_gpu_stops_short_of_the_hosts_memory():
    gpu, kept = mock.state(), []
    gpu.is_integrated, pool._host_memory = True, lambda: 3 * 2**24
    assert wt.adapter_info().kind == "integrated"
    with pytest.raises(wt.OutOfMemoryError, match="would pass the budget of 33,554,432"):
        for n in range(12):
            kept.append(wt.full((2**20,), n))
    assert not gpu.refusals and [x[-1].item() for x in kept] == [0, 1, 2, 3]
