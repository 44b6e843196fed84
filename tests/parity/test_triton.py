"""Triton and the drivers load in any order. A clash kills the process, so each test starts one."""

import ctypes.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux only")

PRELUDE = """
import ctypes, os, re, sys

def share_llvm():
    "Do what Mesa 22's OpenGL driver does, so that a machine with only lavapipe shows the clash."
    for path in set(re.findall(r"/.*/libLLVM.*", open("/proc/self/maps").read())):
        ctypes.CDLL(path, os.RTLD_GLOBAL)
"""

ORDERS = {
    "the PyTorch device, then an optimizer": """
        import torch
        import wgtensor.torch

        model = torch.nn.Linear(2, 2).to("webgpu")
        share_llvm()
        assert "triton" not in sys.modules
        optimizer, before = torch.optim.Adam(model.parameters(), lr=0.5), model.bias.cpu()
        model(torch.ones(2, device="webgpu")).sum().backward()
        optimizer.step()
        torch.testing.assert_close(model.bias.cpu(), before - 0.5)
    """,
    "the user's own device, then wgtensor, then an optimizer on the CPU": """
        import wgpu

        device = wgpu.gpu.request_adapter_sync().request_device_sync()
        share_llvm()
        import wgtensor as wt
        import torch

        torch.optim.Adam(torch.nn.Linear(2, 2).parameters())
        wt.use_wgpu_device(device)
        assert wt.ones(3).sum().item() == 3 and "wgtensor.torch" not in sys.modules
    """,
    "a list of the adapters, then Triton's own compiler": """
        import wgtensor as wt

        wt.adapters()
        share_llvm()
        assert not {"torch", "triton"} & set(sys.modules)
        assert "libtriton" not in open("/proc/self/maps").read()
        import triton
        import triton.language as tl
        from triton.backends.compiler import GPUTarget

        @triton.jit
        def fill(out):
            tl.store(out, 1.0)

        source = triton.compiler.ASTSource(fill, {"out": "*fp32"})
        assert "st.global" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]
        assert wt.ones(3).sum().item() == 3
    """,
    "Triton, then the device": """
        import wgtensor as wt
        import triton

        wt.adapters()
        share_llvm()
        assert wt.ones(3).sum().item() == 3
    """,
}


def output_of(program, folder, **variables):
    (script := folder / "program.py").write_text(PRELUDE + textwrap.dedent(program))
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables |= {"PYTHONPATH": os.pathsep.join(paths), "TRITON_CACHE_DIR": str(folder)}
    result = subprocess.run(
        [sys.executable, script], env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("order", ORDERS)
def test_any_order_of_imports(order, tmp_path):
    # PyTorch passes over a missing Triton, and then nothing would have been tested.
    program = textwrap.dedent(ORDERS[order]) + "print('triton._C.libtriton' in sys.modules)"
    assert output_of(program, tmp_path) == "True\n", "Triton is missing; install the parity extra"


def test_a_broken_or_absent_triton_raises_its_usual_error(tmp_path):
    (folder := tmp_path / "triton" / "_C").mkdir(parents=True)
    (folder.parent / "__init__.py").write_text("import triton._C.libtriton")
    (folder / "libtriton.so").write_text("half a download")
    program = f"""
        import importlib, pathlib
        import wgtensor as wt

        print(wt.ones(3).sum().item())
        share_llvm()
        for _ in range(2):
            try:
                import triton
            except ImportError as problem:
                print(type(problem).__name__)
            pathlib.Path({str(folder)!r}, "libtriton.so").unlink(missing_ok=True)
            importlib.invalidate_caches()
    """
    assert output_of(program, tmp_path).split() == ["3.0", "ImportError", "ModuleNotFoundError"]


@pytest.mark.skipif(not ctypes.util.find_library("jemalloc"), reason="jemalloc is not installed")
def test_with_another_allocator_triton_is_refused_and_optimizers_still_work(tmp_path):
    program = """
        import torch
        import wgtensor as wt

        wt.adapters()
        share_llvm()
        torch.optim.Adam(torch.nn.Linear(2, 2).parameters())
        try:
            import triton
        except ImportError as problem:
            print(problem)
    """
    output = output_of(program, tmp_path, LD_PRELOAD="libjemalloc.so.2")
    assert "import triton before any adapter" in output
