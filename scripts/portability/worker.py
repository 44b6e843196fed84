"""Compiles shaders in a process of its own: `worker.py (tint | spirv | direct3d) JOB RESULTS`.

`common.compile_in_workers` describes the two files. This also runs on Windows' Python, under Wine.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from wgtensor.gpu.shaders import IMMEDIATE, UNIFORM

# What a shader's text has if it needs an optional feature.
FEATURES = {
    "shader-f64": r"bitcast<f64>",
    "shader-float32-atomic": r"atomic<f32>",
    "shader-int64": r"\b[iu]64\b",
    "subgroup": r"@builtin\(subgroup_",
}

# It takes a shader's text, and returns the compiler's complaint, or "".
Compile = Callable[[str], str]


def tint() -> tuple[Compile, Collection[str]]:
    from pydawn import utils, webgpu

    adapter = utils.request_adapter_sync(webgpu.WGPUPowerPreference_LowPower)
    device = utils.request_device_sync(adapter)

    def compile_module(code: str) -> str:
        try:
            # This Tint is older than immediates, so it gets what a device without them would.
            module = utils.create_shader_module(device, as_ascii(code.replace(IMMEDIATE, UNIFORM)))
        except RuntimeError as failure:
            return str(failure)
        webgpu.wgpuShaderModuleRelease(module)
        return ""

    return compile_module, ()


def as_ascii(code: str) -> str:
    """pydawn passes a text's length in characters, where Dawn expects bytes."""
    return re.sub(r"[^\0-\x7f]", lambda match: f"u{ord(match[0]):x}", code)


def spirv() -> tuple[Compile, Collection[str]]:
    """Mesa writes out the SPIR-V that wgpu hands it."""
    folder = Path(sys.argv[3]).parent / "spirv"
    folder.mkdir()
    os.environ |= {"MESA_SPIRV_DUMP_PATH": str(folder), "MESA_SHADER_CACHE_DISABLE": "1"}
    compile_pipeline, features = through_wgpu("Vulkan")

    def validate(code: str) -> str:
        for stale in folder.iterdir():
            stale.unlink()
        if complaint := compile_pipeline(code):
            return complaint
        modules = list(folder.glob("*.comp"))
        for module in modules:
            command = ["spirv-val", "--target-env", "vulkan1.3", str(module)]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                return f"spirv-val: {done.stdout}{done.stderr}"
        return "" if modules else "Mesa wrote no SPIR-V for this shader"

    return validate, features


def direct3d() -> tuple[Compile, Collection[str]]:
    return through_wgpu("D3D12")


def through_wgpu(backend: str) -> tuple[Compile, Collection[str]]:
    """Builds pipelines on the device that wgtensor opens, with its features and limits."""
    import wgpu

    from wgtensor.gpu import device as devices

    device = devices.get()
    if device.info.backend != backend:
        sys.exit(f"expected {backend}, but got {device.info}")

    def compile_pipeline(code: str) -> str:
        try:
            module = device.raw.create_shader_module(code=code)
            device.raw.create_compute_pipeline(
                layout=pipeline_layout(device.raw, code),
                compute={"module": module, "entry_point": "main"},
            )
        except wgpu.GPUError as failure:
            return str(failure)
        return ""

    return compile_pipeline, device.features


def pipeline_layout(device: Any, code: str) -> Any:
    """The layout that `wgtensor.gpu.pipelines` gives a shader, read from its text."""
    kinds = {"read": "read-only-storage", "read_write": "storage"}
    accesses = re.findall(r"@binding\(\d+\) var<storage, (\w+)>", code)
    groups: list[list[dict[str, object]]] = [[{"type": kinds[access]} for access in accesses]]
    immediate_size = 0
    if UNIFORM in code:
        groups.append([{"type": "uniform", "has_dynamic_offset": True}])
    elif IMMEDIATE in code:
        immediate_size = 4 * code[code.rindex("struct Params") :].count(": u32")
    layouts = [
        device.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": "COMPUTE", "buffer": buffer}
                for number, buffer in enumerate(buffers)
            ]
        )
        for buffers in groups
    ]
    return device.create_pipeline_layout(bind_group_layouts=layouts, immediate_size=immediate_size)


def missing_feature(path: Path, code: str, features: Collection[str]) -> str | None:
    """Only a shader that was built with optional features on is excused for needing one."""
    code = re.sub(r"//.*", "", code)
    needed = (name for name, sign in FEATURES.items() if re.search(sign, code))
    missing = next((name for name in needed if name not in features), None)
    return missing if path.parent.name == "hardware" else None


def main() -> None:
    compiler, job, results = sys.argv[1:]
    compile_shader, features = {"tint": tint, "spirv": spirv, "direct3d": direct3d}[compiler]()
    with open(results, "w", encoding="utf-8") as output:
        print("{}", file=output, flush=True)
        for path in map(Path, json.loads(Path(job).read_text())):
            code = path.read_text(encoding="utf-8")
            missing = missing_feature(path, code, features)
            started = time.monotonic()
            verdict = {"lacks": missing} if missing else {"error": compile_shader(code)}
            timed = {**verdict, "seconds": time.monotonic() - started}
            if os.environ.get("KEEP_SPIRV"):  # For assembly.py, beside the shader.
                for module in Path(results).parent.glob("spirv/*.comp"):
                    module.replace(path.with_suffix(".spv"))
            print(json.dumps(timed), file=output, flush=True)


if __name__ == "__main__":
    main()
