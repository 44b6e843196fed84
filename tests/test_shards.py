"""wt.load on the Hugging Face Hub's layouts: a model's folder, and an index of shards."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import save_file

import wgtensor as wt

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
HOMES = {"b": FIRST, "c": FIRST, "a": SECOND}
WEIGHTS = [("a", 1), ("b", 2), ("c", 3)]

needs_links = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")


def write(path, **values):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: np.array(value, np.float16) for name, value in values.items()}, path)


def write_index(folder, homes):
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": 6}, "weight_map": homes}))


def loaded(path):
    return [(name, tensor.item()) for name, tensor in wt.load(path).items()]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "models--a--b" / "snapshots" / "1234"
    write(folder / FIRST, b=2, c=3)
    write(folder / SECOND, a=1)
    write_index(folder, HOMES)
    return folder


def test_an_index_and_its_folder_load_sorted_by_name(folder, monkeypatch):
    write(folder / "consolidated.safetensors", other=0)
    assert loaded(folder) == loaded(str(folder / INDEX)) == WEIGHTS
    monkeypatch.chdir(folder)
    assert loaded(".") == loaded(INDEX) == WEIGHTS
    (folder / INDEX).rename(folder / "other.safetensors.index.json")
    assert loaded(folder) == WEIGHTS


def test_the_index_picks_among_copies_and_drops_nothing(folder):
    write(folder / SECOND, a=1, b=9, d=4)
    assert loaded(folder) == [*WEIGHTS, ("d", 4)]
    write(folder / FIRST, b=2, c=3, d=5)
    with pytest.raises(ValueError, match=f"'d' is in {FIRST} and {SECOND}"):
        wt.load(folder)


@pytest.mark.parametrize(
    "names",
    [
        ["model.safetensors", "model.fp16.safetensors", "adapter_model.safetensors"],
        ["diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.fp16.safetensors"],
        ["anything.safetensors", "._anything.safetensors", "pytorch_model.bin"],
    ],
)
def test_a_folder_with_one_file(tmp_path, names):
    for position, name in enumerate(names):
        write(tmp_path / name, w=position)
    assert loaded(tmp_path) == [("w", 0)]


@pytest.mark.parametrize(
    ("names", "kind", "message"),
    [
        (["config.json"], FileNotFoundError, r"has no \*.safetensors"),
        (["pytorch_model.bin"], FileNotFoundError, "pytorch_model.bin .* safetensors.torch"),
        ([FIRST], FileNotFoundError, f"has the shard {FIRST}, but no"),
        (["a.safetensors", "b.safetensors"], ValueError, "several sets of weights"),
    ],
)
def test_a_folder_without_one_set_of_weights_is_refused(tmp_path, names, kind, message):
    for name in names:
        write(tmp_path / name, w=0)
    with pytest.raises(kind, match=message):
        wt.load(tmp_path)


@pytest.mark.parametrize(
    ("spoil", "kind", "message"),
    [
        (lambda path: path.unlink(), FileNotFoundError, f"missing: .'{SECOND}'"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), ValueError, f"{SECOND} is trunc"),
        (lambda path: path.write_text("version https://git-lfs"), ValueError, f"{SECOND} .* LFS"),
        (lambda path: write(path, z=1), ValueError, f"{SECOND} lacks 'a'"),
    ],
)
def test_a_bad_last_shard_is_named_before_anything_is_uploaded(folder, spoil, kind, message):
    spoil(folder / SECOND)
    uploads = wt.counters().uploads
    with pytest.raises(kind, match=f"load: .*{message}"):
        wt.load(folder)
    assert wt.counters().uploads == uploads


@pytest.mark.parametrize(
    "text", ["", '{"weight_map": {"a"', "[]", "{}", '{"weight_map": {"a": 1}}']
)
def test_a_damaged_index_is_named(folder, text):
    (folder / INDEX).write_text(text)
    with pytest.raises(ValueError, match=f"{INDEX} (is a damaged index|has no 'weight_map')"):
        wt.load(folder)


@pytest.mark.parametrize("shard", ["../outside", "sub/../../outside", "..\\outside", "C:x", None])
def test_an_index_cannot_name_a_file_outside_its_folder(folder, shard):
    write(outside := folder.parent / "outside", a=1)
    write_index(folder, {**HOMES, "a": shard or str(outside)})
    with pytest.raises(ValueError, match="outside its folder"):
        wt.load(folder)


@needs_links
@pytest.mark.parametrize("shard", ["file", "folder/weights"])
def test_a_link_cannot_lead_outside_either(folder, tmp_path, shard):
    write(tmp_path / "blobs" / "weights", a=1)
    (folder / "file").symlink_to(tmp_path / "blobs" / "weights")
    (folder / "folder").symlink_to(tmp_path / "blobs")
    write_index(folder, {**HOMES, "a": shard})
    with pytest.raises(ValueError, match="outside its folder"):
        wt.load(folder)


@needs_links
def test_the_hub_caches_links_load(folder, tmp_path):
    (blobs := folder.parents[1] / "blobs").mkdir()
    for number, path in enumerate([folder / FIRST, folder / SECOND, folder / INDEX]):
        path.rename(blobs / str(number))
        path.symlink_to(f"../../blobs/{number}")
    (blobs / "0").rename(tmp_path / "shared by all models")
    (blobs / "0").symlink_to(tmp_path / "shared by all models")
    (tmp_path / "shortcut").symlink_to(folder)
    assert loaded(folder) == loaded(folder / INDEX) == loaded(tmp_path / "shortcut") == WEIGHTS
    (blobs / "1").unlink()
    with pytest.raises(FileNotFoundError, match=SECOND):
        wt.load(folder)


def test_a_checkpoint_named_like_an_index_still_loads(tmp_path):
    wt.save({"epoch": 3}, tmp_path / INDEX)
    assert wt.load(tmp_path / INDEX) == {"epoch": 3}
