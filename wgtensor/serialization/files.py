"""Safetensors files on disk: atomic writes, and reads that say what is wrong with a bad file."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wgtensor.dtypes import bfloat16
from wgtensor.errors import error

Arrays = dict[str, np.ndarray[Any, Any]]
Content = bytes | Iterable[bytes | memoryview]

HEADER_METADATA = "__metadata__"
PAIRS_KEY = "wgtensor.complex128"  # safetensors lacks it, so these are F64 with a last dim of 2.
NUMPY_TYPES = {
    "BOOL": "b1",
    "C64": "c8",
    **{f"F{bits}": f"f{bits // 8}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"u{bits // 8}" for bits in (8, 16, 32, 64)},
}
_KINDS = {np.dtype(code).name: kind for kind, code in NUMPY_TYPES.items()} | {"bfloat16": "BF16"}
_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000
CONVERT = "load it with PyTorch and write it with safetensors.torch.save_file"
_FP8_TYPES = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": f"a zip archive, as torch.save and numpy.savez write; if the former, {CONVERT}",
    **{bytes([0x80, protocol]): f"a pickle; if PyTorch's, {CONVERT}" for protocol in (2, 3, 4, 5)},
    b"\x93NUMPY": "a .npy file; use wt.tensor(numpy.load(path))",
    b"\x89HDF": "an HDF5 file",
    b"GGUF": "a GGUF file",
    b"\x1f\x8b": "compressed with gzip",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to get the real file",
}


def write(path: Path, arrays: Arrays, metadata: dict[str, str]) -> None:
    """Write a sibling file, flush it to the disk, and only then give it the name `path`."""
    # A link keeps pointing at the file, as it would after a plain write.
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise error(ValueError, f"{path} exists and is not a regular file")
    content = encoded(arrays, metadata)
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        write_draft(draft, content, target)
        os.replace(draft, target)
    except OSError as cause:
        raise OSError(cause.errno, cause.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    flush_folder(target.parent)


def encoded(arrays: Arrays, metadata: dict[str, str]) -> Iterator[bytes | memoryview]:
    """The file in pieces. The library would build it in memory, as a second copy of everything."""
    pairs = {name: x[..., None].view("<f8") for name, x in arrays.items() if needs_pairs(x)}
    if pairs:
        metadata = metadata | {PAIRS_KEY: json.dumps(list(pairs))}
    # With the widest first, each tensor is aligned for its dtype.
    ordered = sorted((arrays | pairs).items(), key=lambda pair: (-pair[1].itemsize, pair[0]))
    header: dict[str, Any] = {HEADER_METADATA: metadata}
    end = 0
    for name, x in ordered:
        offsets = [end, end := end + x.nbytes]
        header[name] = {"dtype": _KINDS[x.dtype.name], "shape": x.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    if len(text) > _MAX_HEADER_BYTES:
        raise error(ValueError, f"the names and plain values pass {_MAX_HEADER_BYTES:,} bytes")
    yield len(text).to_bytes(_LENGTH_BYTES, "little") + text
    yield from (bytes_of(x) for _, x in ordered)


def bytes_of(array: np.ndarray[Any, Any]) -> memoryview:
    """It copies only an array that is not contiguous."""
    return np.ravel(array).view(np.uint8).data


def needs_pairs(array: np.ndarray[Any, Any]) -> bool:
    return bool(array.dtype.name == "complex128")


def write_draft(draft: Path, content: Content, target: Path) -> None:
    """Make a new file on the disk, with the permissions of the target that it is to replace."""
    with open(draft, "xb") as file:
        if target.exists():
            shutil.copymode(target, draft)
        file.writelines([content] if isinstance(content, bytes) else content)
        file.flush()
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    # This makes the rename survive a power cut. Windows and some file systems cannot do it.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read(path: Path) -> tuple[Arrays, dict[str, str]]:
    """Return a file's arrays and metadata."""
    import safetensors

    with open(path, "rb") as file:
        _, metadata = _read_header(path, file)
        file.seek(0)
        try:
            entries = safetensors.deserialize(file.read())  # type: ignore[no-untyped-call]
        except safetensors.SafetensorError as cause:
            raise error(ValueError, f"{path} is a damaged safetensors file: {cause}") from None
    arrays = {name: _decode(name, entry) for name, entry in entries}
    try:
        for name in json.loads(metadata.get(PAIRS_KEY, "[]")):
            if arrays[name].dtype != "<f8" or arrays[name].shape[-1:] != (2,):
                raise ValueError(f"{name!r} does not hold pairs of float64")
            arrays[name] = arrays[name].view("<c16")[..., 0]
    except (KeyError, TypeError, ValueError, RecursionError) as cause:
        raise error(ValueError, f"{path} has a damaged {PAIRS_KEY}: {cause!r}") from None
    return arrays, metadata


def names_in(path: Path) -> list[str]:
    """Return the names of a file's tensors, reading only its header."""
    with open(path, "rb") as file:
        return _read_header(path, file)[0]


def metadata_of(path: Path) -> dict[str, str]:
    """Return a file's metadata, reading only its header."""
    with open(path, "rb") as file:
        return _read_header(path, file)[1]


def _read_header(path: Path, file: BinaryIO) -> tuple[list[str], dict[str, str]]:
    """Return the names and the metadata, after telling a foreign file from a truncated one."""
    size = os.fstat(file.fileno()).st_size
    start = file.read(32)
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if not start:
        raise error(ValueError, f"{path} is empty")
    if length > _MAX_HEADER_BYTES or start[_LENGTH_BYTES : _LENGTH_BYTES + 1] not in b"{":
        kinds = (kind for magic, kind in _OTHER_FORMATS.items() if start.startswith(magic))
        cause = next((f"it is {kind}" for kind in kinds), f"it starts with {start[:16]!r}")
        raise error(ValueError, f"{path} is not a safetensors file: {cause}")
    if size < _LENGTH_BYTES + length:
        raise error(ValueError, f"{path} is truncated: it ends in its header, after {size} bytes")

    file.seek(_LENGTH_BYTES)
    try:
        header = json.loads(file.read(length))
        metadata = dict(header.pop(HEADER_METADATA, None) or {})
        data_bytes = max((int(entry["data_offsets"][1]) for entry in header.values()), default=0)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as problem:
        raise error(ValueError, f"{path} has a damaged header: {problem}") from None
    if size < (expected := _LENGTH_BYTES + length + data_bytes):
        raise error(ValueError, f"{path} is truncated: it has {size} of {expected} bytes")
    return list(header), metadata


def _decode(name: str, entry: dict[str, Any]) -> np.ndarray[Any, Any]:
    kind, data, shape = entry["dtype"], entry["data"], entry["shape"]
    if kind == "BF16":
        return np.frombuffer(data, bfloat16.numpy).reshape(shape)
    if kind in _FP8_TYPES:
        import ml_dtypes  # It is slow to import.

        narrow = np.frombuffer(data, getattr(ml_dtypes, _FP8_TYPES[kind]))
        return narrow.astype(np.float32).reshape(shape)
    if kind not in NUMPY_TYPES:
        raise error(TypeError, f"{name!r} has the dtype {kind}, which cannot be loaded")
    return np.frombuffer(data, "<" + NUMPY_TYPES[kind]).reshape(shape)
