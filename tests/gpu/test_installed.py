"""Telling from files whether there is a driver."""

import pytest

from tests.gpu.support import linux_only
from wgtensor.gpu import installed

pytestmark = linux_only


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in (*installed._ROOTS, *installed._NAMED_MANIFESTS):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    "folder", ["usr/share/vulkan/icd.d", "etc/vulkan/icd.d", "usr/share/glvnd/egl_vendor.d"]
)
def test_a_manifest_in_a_usual_folder_counts(folder, tmp_path):
    (tmp_path / folder).mkdir(parents=True)
    assert not installed.has_driver(tmp_path)
    (tmp_path / folder / "driver.json").touch()
    assert installed.has_driver(tmp_path)


def test_so_does_one_that_a_variable_names(tmp_path, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", str(manifest := tmp_path / "driver.json"))
    assert not installed.has_driver(tmp_path)
    manifest.touch()
    assert installed.has_driver(tmp_path)
