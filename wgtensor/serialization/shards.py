"""Models as the Hugging Face Hub lays them out: a folder with one file, or an index of shards."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from wgtensor.errors import error
from wgtensor.serialization import files

_FILE, _INDEX = ".safetensors", ".safetensors.index.json"
# What transformers, diffusers and PEFT call their weights. A folder may hold other copies too.
_USUAL_NAMES = [
    stem + ending
    for stem in ("model", "diffusion_pytorch_model", "adapter_model")
    for ending in (_FILE, _INDEX)
]
_SHARD = re.compile(r"-\d+-of-\d+\b")


def weights_in(folder: Path) -> Path:
    """The file or the index that holds the weights of a model's folder."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    if usual := [name for name in _USUAL_NAMES if name in names]:
        return folder / usual[0]
    found = [name for name in names if ".safetensors.index." in name and name.endswith(".json")]
    found = found or [name for name in names if name.endswith(_FILE)]
    if shards := [name for name in found if _SHARD.search(name)]:
        raise error(FileNotFoundError, f"{folder} has the shard {shards[0]}, but no *{_INDEX}")
    if len(found) > 1:
        raise error(ValueError, f"{folder} has several sets of weights; name one of {found}")
    if not found:
        pickles = [name for name in names if name.endswith((".bin", ".pt", ".pth", ".ckpt"))]
        hint = f"; if {pickles[0]} is from torch.save, {files.CONVERT}" if pickles else ""
        raise error(FileNotFoundError, f"{folder} has no *{_FILE} and no *{_INDEX}{hint}")
    return folder / found[0]


def is_index(path: Path) -> bool:
    """Whether the file is JSON. `save` takes any name, but its first 8 bytes include a 0."""
    if path.suffix != ".json":
        return False
    with open(path, "rb") as file:
        return b"\0" not in file.read(8)


def read(index: Path) -> Iterator[files.Arrays]:
    """Yield each shard's arrays in turn, once every shard's header has been checked."""
    homes = _weight_map(index)
    wanted: dict[str, list[str]] = {}
    for name, shard in homes.items():
        wanted.setdefault(shard, []).append(name)
    paths = {shard: _locate(index, shard) for shard in wanted}
    if missing := [shard for shard, path in paths.items() if not path.is_file()]:
        raise error(FileNotFoundError, f"{index} names shards that are missing: {missing}")

    # Like transformers, this also takes the tensors that the index leaves out.
    unlisted: dict[str, str] = {}
    for shard, path in paths.items():
        held = set(files.names_in(path))
        if absent := [name for name in wanted[shard] if name not in held]:
            raise error(ValueError, f"{path} lacks {absent[0]!r}, which {index.name} puts there")
        for name in sorted(held - homes.keys()):
            if (other := unlisted.setdefault(name, shard)) != shard:
                raise error(ValueError, f"{name!r} is in {other} and {shard}, and not in {index}")
    homes |= unlisted
    for shard, path in paths.items():
        yield {name: array for name, array in files.read(path)[0].items() if homes[name] == shard}


def _weight_map(index: Path) -> dict[str, str]:
    try:
        content = json.loads(index.read_bytes())
    except (ValueError, RecursionError) as cause:
        raise error(ValueError, f"{index} is a damaged index: {cause}") from None
    homes = content.get("weight_map") if isinstance(content, dict) else None
    if not (homes and isinstance(homes, dict) and all(isinstance(s, str) for s in homes.values())):
        raise error(ValueError, f"{index} has no 'weight_map' from tensors' names to shards")
    return homes


def _locate(index: Path, shard: str) -> Path:
    """The shard's path, which neither its name nor a link may lead out of the index's folder."""
    folder = Path(os.path.realpath(index.parent))
    # Windows' rules know both kinds of slash, and drives, so an index is judged alike everywhere.
    spelled = PureWindowsPath(shard)
    if not (spelled.anchor or ".." in spelled.parts or "\0" in shard):
        path = index.parent / shard
        if Path(os.path.realpath(path)).is_relative_to(folder) or _is_cached_blob(path, folder):
            return path
    raise error(ValueError, f"{index} names the shard {shard!r}, which is outside its folder")


def _is_cached_blob(path: Path, folder: Path) -> bool:
    """Whether this is the Hub cache's link from MODEL/snapshots/REVISION/ into MODEL/blobs/.

    Only the first link counts, since the cache may link a blob on to a store shared by all models.
    """
    if not path.is_symlink():
        return False
    target = path.parent / os.readlink(path)
    stores = [above.with_name("blobs") for above in folder.parents if above.name == "snapshots"]
    return os.path.realpath(target.parent) in map(os.path.realpath, stores)
