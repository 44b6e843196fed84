"""The WGSL that loads and stores a buffer's elements, whatever their width.

A kernel holds an element in its compute dtype, as raw bits: a `u32`, or a vector of them.
An element narrower than a word is decoded as it is loaded and encoded as it is stored, by the
functions of `shaders/lib/narrow.wgsl`.

WGSL cannot store part of a word, and the rest of the word may be another invocation's. So a lone
narrow element is stored with two atomics, which clear and set its own bits and no others. Four
aligned elements always fill whole words, and are stored plainly.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from wgtensor.dtypes import WORD_MASK, DType


class Stored(NamedTuple):
    """A buffer in a shader. With `in_fours`, it is an array of vectors of four elements."""

    name: str
    dtype: DType
    writable: bool = False
    in_fours: bool = False

    def declaration(self) -> str:
        access, size = "read_write" if self.writable else "read", self.dtype.itemsize
        if self.in_fours:
            element = {1: "u32", 2: "vec2<u32>", 4: "Quad"}[size]
        else:
            element = "atomic<u32>" if self.writable and size < 4 else word_type(self.dtype)
        lines = [f"var<storage, {access}> {self.name}: array<{element}>;"]
        if size < 4:
            load, store = self._narrow_fours() if self.in_fours else self._narrow_ones()
            lines += [load, store] if self.writable else [load]
        return "\n".join(lines)

    def load(self, at: str) -> str:
        if self.dtype.itemsize < 4:
            return f"{self.name}_load({at})"
        return f"unpack({self.name}[{at}])" if self.in_fours else f"{self.name}[{at}]"

    def store(self, at: str, bits: str) -> str:
        if self.dtype.itemsize < 4:
            return f"{self.name}_store({at}, {bits});"
        if self.in_fours:
            return f"{self.name}[{at}] = pack({bits});"
        return f"{self.name}[{at}] = {bits};"

    def _narrow_ones(self) -> tuple[str, str]:
        name, kind, bits = self.name, self.dtype.name, 8 * self.dtype.itemsize
        place = f"{name}[at / {32 // bits}u]"
        word = f"atomicLoad(&{place})" if self.writable else place
        return (
            f"fn {name}_load(at: u32) -> u32 {{\n"
            f"    return decode_{kind}(stored_bits({word}, at, {bits}u));\n}}",
            f"fn {name}_store(at: u32, word: u32) {{\n"
            f"    let shift = at * {bits}u % 32u;\n"
            f"    let bits = encode_{kind}(word) << shift;\n"
            f"    atomicAnd(&{place}, bits | ~({2**bits - 1}u << shift));\n"
            f"    atomicOr(&{place}, bits);\n}}",
        )

    def _narrow_fours(self) -> tuple[str, str]:
        name, kind, bits = self.name, self.dtype.name, 8 * self.dtype.itemsize
        holders = ["held"] * 4 if bits == 8 else ["held.x", "held.x", "held.y", "held.y"]
        decoded = [f"decode_{kind}(stored_bits({x}, {n}u, {bits}u))" for n, x in enumerate(holders)]
        parts = [f"(encode_{kind}(words[{n}]) << {n * bits % 32}u)" for n in range(4)]
        joined = " | ".join(parts) if bits == 8 else "vec2({} | {}, {} | {})".format(*parts)
        return (
            f"fn {name}_load(at: u32) -> vec4<u32> {{\n"
            f"    let held = {name}[at];\n"
            f"    return vec4({', '.join(decoded)});\n}}",
            f"fn {name}_store(at: u32, words: vec4<u32>) {{\n    {name}[at] = {joined};\n}}",
        )


def word_type(dtype: DType) -> str:
    return "u32" if dtype.words == 1 else f"vec{dtype.words}<u32>"


def word_names(name: str, dtype: DType) -> list[str]:
    """Of the parameters that hold a constant."""
    return [name, *[f"{name}_word{n}" for n in range(1, dtype.words)]]


def constant_arguments(name: str, bits: Any, dtype: DType) -> dict[str, Any]:
    return {each: bits >> 32 * n & WORD_MASK for n, each in enumerate(word_names(name, dtype))}


def typed(bits: str, dtype: DType) -> str:
    """Raw bits as the operand of a function of `shaders/lib/`."""
    if dtype.wgsl == "bool":
        return f"({bits} != 0u)"
    return bits if dtype.words > 1 else f"bitcast<{dtype.wgsl}>({bits})"


def as_bits(value: str, dtype: DType) -> str:
    if dtype.wgsl == "bool":
        return f"u32({value})"
    return value if dtype.words > 1 else f"bitcast<u32>({value})"


def rounded(bits: str, dtype: DType) -> str:
    """What storing and loading would leave, so that fused steps match separate kernels."""
    return bits if dtype.compute is dtype else f"decode_{dtype.name}(encode_{dtype.name}({bits}))"
