"""Replaces an export's files, so that at every instant the folder has one that loads.

No system renames three files at once. So the new weights first get a spare name, under which the
new module also looks for them. The rename of the module is then the one step from the earlier
export to this one, even if the process is killed. Exports into one folder take turns.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wgtensor.errors import error
from wgtensor.interrupts import uninterrupted
from wgtensor.serialization import files

MODULE, TYPES, WEIGHTS = "model.js", "model.d.ts", "model.safetensors"
_MARK = "[0-9a-f]{16}"
_DRAFT = re.compile(rf"\.model\.(js|d\.ts|safetensors)\.{_MARK}\.(new|old)")
_SPARE = re.compile(rf"model\.{_MARK}\.incoming")


def _is_our_module(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(64).startswith(b"// Runs a function that wgtensor exported.")


def _is_our_types(path: Path) -> bool:
    text = path.read_bytes()
    return text.startswith(b"export type Inputs = [") and b"toBuffers(...inputs: Inputs)" in text


def _is_our_weights(path: Path) -> bool:
    with suppress(ValueError):
        found = files.metadata_of(path)
        found.pop(files.PAIRS_KEY, None)
        return found.keys() == {"format", "mark"} and bool(re.fullmatch(_MARK, str(found["mark"])))
    return False


_IS_OURS: dict[str, Callable[[Path], bool]] = {
    MODULE: _is_our_module,
    TYPES: _is_our_types,
    WEIGHTS: _is_our_weights,
}


def require_replaceable(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise error(FileExistsError, f"{folder} is not a folder")
    for name, is_ours in _IS_OURS.items():
        _require_ours(folder / name, is_ours)


def _require_ours(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if os.path.lexists(path) and not (path.is_file() and is_ours(path)):
        advice = "move it, or choose another folder"
        raise error(FileExistsError, f"{path} was not written by an export; {advice}")


def replace(folder: Path, contents: dict[str, files.Content], mark: str) -> None:
    """`contents` has the three files, by name."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        _replace(folder, contents, mark)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Against other threads and processes. The system ends the lock if its holder is killed."""
    if sys.platform == "win32":
        # It cannot lock a folder, so a mutex is named after it.
        system, path = ctypes.windll.kernel32, os.path.normcase(os.path.realpath(folder))
        mutex = system.CreateMutexW(None, False, hashlib.sha256(os.fsencode(path)).hexdigest())
        try:
            system.WaitForSingleObject(mutex, -1)
            yield
        finally:
            system.ReleaseMutex(mutex)
            system.CloseHandle(mutex)
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            with suppress(OSError):  # Closing is not enough if the process has forked meanwhile.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _replace(folder: Path, contents: dict[str, files.Content], mark: str) -> None:
    spare, own = folder / f"model.{mark}.incoming", os.urandom(8).hex()
    new, old = ({x: folder / f".{x}.{own}.{age}" for x in contents} for age in ("new", "old"))
    require_replaceable(folder)
    _require_ours(spare, _is_our_weights)
    try:
        for name, content in contents.items():
            files.write_draft(new[name], content, folder / name)
            if name != WEIGHTS and (folder / name).exists():
                shutil.copy2(folder / name, old[name])
        with uninterrupted():
            _rename(folder, new, old, spare)
    finally:
        for draft in (*new.values(), *old.values()):
            _remove(draft)
    files.flush_folder(folder)
    for path in folder.iterdir():  # A killed export leaves these, and they may hold its weights.
        is_spare = _SPARE.fullmatch(path.name) and path.is_file() and _is_our_weights(path)
        if is_spare or _DRAFT.fullmatch(path.name):
            _remove(path)


def _rename(folder: Path, new: dict[str, Path], old: dict[str, Path], spare: Path) -> None:
    is_in_use = spare.exists()  # By an export with the same weights, which was killed.
    try:
        os.replace(new[WEIGHTS], spare)
        files.flush_folder(folder)
        for name in (MODULE, TYPES):
            os.replace(new[name], folder / name)
        files.flush_folder(folder)
        os.replace(spare, folder / WEIGHTS)
    except BaseException:
        if spare.exists():  # Else nothing has changed yet, or everything has.
            for name in [name for name in (TYPES, MODULE) if not new[name].exists()]:
                if old[name].exists():
                    os.replace(old[name], folder / name)
                else:
                    (folder / name).unlink()
            if not is_in_use:
                spare.unlink()
        raise


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
