"""Write a plan as a JavaScript module, its types and its weights."""

from __future__ import annotations

import hashlib
import json
from importlib import resources
from pathlib import Path
from typing import Any

from wgtensor.exporting.description import Export
from wgtensor.exporting.folder import MODULE, TYPES, WEIGHTS, replace
from wgtensor.serialization import files

_PLACE_FOR_PLAN = "/** @type {Plan} */ (/** @type {unknown} */ (null))"
_ARRAYS = {
    "complex128": "Float64Array",
    "complex64": "Float32Array",
    "float64": "Float64Array",
    "float32": "Float32Array",
    "float16": "Uint16Array",
    "bfloat16": "Uint16Array",
    "int64": "BigInt64Array",
    "int32": "Int32Array",
    "int16": "Int16Array",
    "int8": "Int8Array",
    "uint8": "Uint8Array",
    "bool": "Uint8Array",
}
_TYPES = """\
export type Inputs = [{inputs}
];

export type Outputs = [{outputs}
];

export type TypedArray = {arrays};

export interface TensorInfo {{
  dtype: string;
  shape: number[];
}}

export interface Model {{
  (...inputs: Inputs): Promise<Outputs>;
  /** Gives new buffers on `device` instead, which the caller destroys. */
  toBuffers(...inputs: Inputs): Promise<GPUBuffer[]>;
  /** The present values of the tensors that the model writes, by their names in its file. */
  state(): Promise<Map<string, TypedArray>>;
  /** Frees the model's memory, after any calls that are under way. */
  destroy(): Promise<void>;
  device: GPUDevice;
  inputs: TensorInfo[];
  outputs: TensorInfo[];
}}

export interface Options {{
  /** By default the model asks for a device of its own. */
  device?: GPUDevice;
  /** The address or the contents of model.safetensors. By default it lies beside model.js. */
  weights?: string | URL | ArrayBuffer | Uint8Array;
}}

export function load(options?: Options): Promise<Model>;

// These merge with WebGPU's own types, where a project has them.
declare global {{
  interface GPUBuffer {{
    readonly size: number;
  }}
  interface GPUDevice {{
    label: string;
  }}
}}
"""


def write(folder: Path, export: Export) -> None:
    """The user's names appear only as JSON strings, so none can become code."""
    # A browser may have one file in its cache and fetch the other, so the two share a mark.
    digest = hashlib.sha256(json.dumps(export.plan["weights"]).encode())
    for array in export.weights.values():
        digest.update(array.tobytes())
    mark = digest.hexdigest()[:16]
    fields = {**export.plan, "mark": mark}
    lines = [f"  {key}: {_json(value)}," for key, value in fields.items()]
    runtime = resources.files(__package__).joinpath("runtime.js").read_text(encoding="utf-8")
    before, after = runtime.split(_PLACE_FOR_PLAN)
    types = {side: _members(export.plan[side], side) for side in ("inputs", "outputs")}
    arrays = " | ".join(dict.fromkeys(_ARRAYS.values()))
    contents = {
        WEIGHTS: files.encoded(export.weights, {"format": "pt", "mark": mark}),
        MODULE: "\n".join([before + "{", *lines, "}" + after]).encode(),
        TYPES: _TYPES.format(**types, arrays=arrays).encode(),
    }
    replace(folder, contents, mark)


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")).replace("</", "<\\/")


def _members(slots: list[dict[str, Any]], side: str) -> str:
    def member(slot: dict[str, Any]) -> str:
        kinds = [_ARRAYS[slot["dtype"]]]
        if side == "inputs":
            kinds += ["Int32Array"] * (slot["dtype"] == "int64") + ["GPUBuffer"]
        else:
            kinds[0] += "<ArrayBuffer>"  # So that a Blob or a queue takes it.
        return f"\n  {' | '.join(kinds)}, // {slot['dtype']} of shape {slot['shape']}"

    return "".join(map(member, slots))
