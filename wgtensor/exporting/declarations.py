"""The text of `model.d.ts`. The user's names appear only as JSON strings."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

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
_OTHER_KINDS = {"int64": "Int32Array", "uint8": "Uint8ClampedArray", "float16": "Halves"}
_TEXT = """\
export type Inputs = [{inputs}
];

export interface NamedInputs {{{named_inputs}
}}

/** Only those that the inputs' lengths do not tell have to be given. */
export interface Sizes {{{sizes}
}}

export type Outputs = [{outputs}
] & {{{named_outputs}
}};

export type Buffers = Shaped<GPUBuffer>[] & {{{named_buffers}
}};

export type Shaped<T> = T & {{ shape: number[] }};

export type TypedArray = {arrays};

/** A `Float16Array`, which older versions of TypeScript do not know. */
export type Halves = ArrayBufferView & {{ readonly [Symbol.toStringTag]: "Float16Array" }};

export interface TensorInfo {{
  name: string;
  dtype: string;
  /** A string is a size, or a formula of sizes. */
  shape: {size}[];
}}

export interface Model {{
  (...inputs: Inputs): Promise<Outputs>;
  (...inputs: [...Inputs, Sizes]): Promise<Outputs>;
  (inputs: NamedInputs, sizes?: Sizes): Promise<Outputs>;
  /** Gives new buffers on `device` instead, which the caller destroys. */
  toBuffers(...inputs: Inputs): Promise<Buffers>;
  toBuffers(...inputs: [...Inputs, Sizes]): Promise<Buffers>;
  toBuffers(inputs: NamedInputs, sizes?: Sizes): Promise<Buffers>;
  /** The present values of the tensors that the model writes, by their names in its file. */
  state(): Promise<Map<string, TypedArray>>;
  /** Gives those tensors, or the ones that are named, the values that they were loaded with. */
  reset(names?: Iterable<string>): Promise<void>;
  /** Frees the model's memory, after any calls that are under way. */
  destroy(): Promise<void>;
  device: GPUDevice;
  tuning: Tuning;
  inputs: TensorInfo[];
  outputs: TensorInfo[];
}}

export type Tuning = "hardware" | "software";

export interface Options {{
  /** By default the model asks for a device of its own. */
  device?: GPUDevice;
  /** The address or the contents of model.safetensors. By default it lies beside model.js. */
  weights?: string | URL | ArrayBuffer | Uint8Array;
  /** It is called as the weights arrive, with their bytes so far and in all. */
  onProgress?: (progress: {{ loaded: number; total: number }}) => void;
  /** Which kernels to run. By default they suit the device. */
  tuning?: Tuning;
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


def declarations(plan: dict[str, Any]) -> str:
    inputs, outputs = plan["inputs"], plan["outputs"]
    return _TEXT.format(
        inputs=_lines(
            f"{_taken(x)}{' | undefined' * (not x['isUsed'])}, {_remark(x)}" for x in inputs
        ),
        named_inputs=_lines(
            f"{json.dumps(x['name'])}{'?' * (not x['isUsed'])}: {_taken(x)};" for x in inputs
        ),
        sizes=_lines(f"{json.dumps(name)}?: number;" for name in plan["sizes"])
        or _lines(["[name: string]: never;"]),
        outputs=_lines(f"{_given(x)}, {_remark(x)}" for x in outputs),
        named_outputs=_lines(f"{json.dumps(x['name'])}: {_given(x)};" for x in outputs),
        named_buffers=_lines(f"{json.dumps(x['name'])}: Shaped<GPUBuffer>;" for x in outputs),
        arrays=" | ".join(dict.fromkeys(_ARRAYS.values())),
        size="(number | string)" if plan["formulas"] else "number",
    )


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"\n  {line}" for line in lines)


def _taken(tensor: dict[str, Any]) -> str:
    kinds = _ARRAYS[tensor["dtype"]], _OTHER_KINDS.get(tensor["dtype"]), "GPUBuffer"
    return " | ".join(filter(None, kinds))


def _given(tensor: dict[str, Any]) -> str:
    return f"Shaped<{_ARRAYS[tensor['dtype']]}<ArrayBuffer>>"  # So that a Blob or a queue takes it.


def _remark(tensor: dict[str, Any]) -> str:
    return (
        f"// {json.dumps(tensor['name'])}: {tensor['dtype']} of shape {json.dumps(tensor['shape'])}"
    )
