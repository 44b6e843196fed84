"""Finding the adapters, and choosing one."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from wgtensor.errors import NoAdapterError, warn
from wgtensor.gpu import llvm_clash, native
from wgtensor.gpu.unseen import unseen_gpu

_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_PREFERENCE = ("discrete", "integrated", "unknown", "software")

# At import, since the program may load the drivers itself, through wgpu.
llvm_clash.guard_triton()


class AdapterInfo(NamedTuple):
    """A GPU or a software driver. `kind` is discrete, integrated, software or unknown."""

    name: str
    backend: str
    kind: str
    driver: str

    def __str__(self) -> str:
        return ", ".join(part for part in self if part)


def describe(adapter: Any) -> AdapterInfo:
    info = adapter.info
    kind = _KINDS.get(info["adapter_type"], "unknown")
    return AdapterInfo(info["device"], info["backend_type"], kind, info["description"])


def find_adapters() -> list[Any]:
    """Every wgpu adapter, the best first."""

    def preference(adapter: Any) -> tuple[int, bool]:
        info = describe(adapter)
        return _PREFERENCE.index(info.kind), info.backend == "OpenGL"

    with _runtime_directory():
        return sorted(native.load().enumerate_adapters_sync(), key=preference)


def local_rank() -> int:
    """This process's number among its job's on this machine, as `torchrun` sets it, or else 0."""
    given = os.environ.get("LOCAL_RANK", "").strip() or "0"
    try:
        return max(int(given), 0)  # Many scripts write -1 for a process that runs alone.
    except ValueError:
        raise ValueError(f"LOCAL_RANK must be an integer, not {given!r}") from None


def position_for_rank(available: list[AdapterInfo], rank: int) -> int:
    """Deal out the adapters like the best one, which is first. Others may be the same GPU again."""
    best = available[0].kind, available[0].backend
    peers = [i for i, info in enumerate(available) if (info.kind, info.backend) == best]
    return peers[rank % len(peers)]


def choose_adapter() -> Any:
    """This rank's among the best adapters that `WGTENSOR_ADAPTER` and `WGPU_BACKEND_TYPE` allow."""
    found = find_adapters()
    unseen = unseen_gpu([x.info["vendor_id"] for x in found if describe(x).kind != "software"])
    hint = unseen or _install_hint()
    if not found:
        raise NoAdapterError(f"no WebGPU adapter was found. {hint}")
    allowed = found
    for variable in ("WGPU_BACKEND_TYPE", "WGTENSOR_ADAPTER"):
        wanted = os.environ.get(variable, "").strip()
        if wanted[:1] == "#":  # A position in `adapters()`, since identical GPUs share a name.
            allowed = [
                each for n, each in enumerate(found) if wanted == f"#{n}" and each in allowed
            ]
        else:
            allowed = [each for each in allowed if wanted.lower() in str(describe(each)).lower()]
        if not allowed:
            names = "; ".join(str(describe(each)) for each in found)
            raise NoAdapterError(f"no adapter matches {variable}={wanted}. Found: {names}. {hint}")
    chosen = allowed[position_for_rank([describe(each) for each in allowed], local_rank())]
    if unseen and not os.environ.get("WGTENSOR_ADAPTER"):
        name = describe(chosen).name
        warn(f"running on {name}. {unseen} If you mean to use {name}, name it in WGTENSOR_ADAPTER.")
    return chosen


def _install_hint() -> str:
    if sys.platform.startswith("linux"):
        return (
            "Install your GPU's Vulkan driver, or a software one: "
            "sudo apt-get install mesa-vulkan-drivers libvulkan1"
        )
    return "Install or update your GPU's driver."


@contextmanager
def _runtime_directory() -> Iterator[None]:
    """Mesa prints an error while it probes for a display if `XDG_RUNTIME_DIR` is unset."""
    if "XDG_RUNTIME_DIR" in os.environ or not sys.platform.startswith("linux"):
        yield
        return
    with tempfile.TemporaryDirectory() as empty:
        os.environ["XDG_RUNTIME_DIR"] = empty
        try:
            yield
        finally:
            del os.environ["XDG_RUNTIME_DIR"]
