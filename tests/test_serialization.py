"""wt.save and wt.load: round trips, other writers' files, bad files, and interrupted saves."""

import errno
import io
import json
import math
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import wgtensor as wt

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, links and modes")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def write_raw(path, header, data=b""):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def test_a_flat_file_is_plain_safetensors_with_the_same_bits(path):
    floats = np.array([[math.nan, -0.0, 1e-45], [math.inf, 1.5, -2.0]], np.float32)
    arrays = {
        "transposed": floats.T,
        "ints": np.array([2**31 - 1, -(2**31)], np.int32),
        "flags": np.array([True, False, True]),
        "thirds": np.array([1 / 3, 5e-324, math.nan]),
        "waves": np.array([1 / 3 - 2j], np.complex64),
        "scalar": np.array(3.0, np.float32),
        "empty": np.zeros((0, 2), np.float32),
    }
    state = {name: wt.tensor(array) for name, array in arrays.items()}
    wt.save({**state, "transposed": wt.tensor(floats, requires_grad=True).T}, path)

    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"format": "pt", "wgtensor.version": "1"}
    for loaded in (safetensors.numpy.load_file(path), wt.load(str(path), map_location="cpu")):
        assert loaded.keys() == arrays.keys()
        for name, array in arrays.items():
            result = np.asarray(loaded[name])
            assert (result.dtype, result.shape) == (array.dtype, array.shape)
            assert result.tobytes() == array.tobytes()


def test_nested_state_keeps_its_types_and_order(path):
    plain = {
        "z": [1, 2.0, True, None, "é\n", 2**80, -math.inf, 0.1 + 0.2, complex(-0.0, math.inf)],
        3: {"3": (), (1, "a"): {}, None: [[]]},
        "tensor": {"tensor": "not a name"},
    }
    wt.save(plain, path)
    assert repr(wt.load(path)) == repr(plain)


def test_tensors_whose_paths_collide_stay_apart(path):
    one, two, three, four = (wt.tensor(n) for n in range(1, 5))
    wt.save({"a.b": one, "a": {"b": two}, "__metadata__": three, "c": (four, one)}, path)
    state = wt.load(path)
    found = [state["a.b"], state["a"]["b"], state["__metadata__"], *state["c"]]
    assert [tensor.item() for tensor in found] == [1, 2, 3, 4, 1]


def test_a_bare_tensor_and_numpy_values(path):
    wt.save(wt.arange(3), path)
    assert wt.load(path).tolist() == [0, 1, 2]
    wide = np.array([[2**40, 1], [2, 3]], ">i8").T
    wt.save({"array": wide, "number": np.float32(0.5)}, path)
    state = wt.load(path)
    assert (state["array"].tolist(), state["number"]) == (wide.tolist(), 0.5)


def test_the_random_state_resumes(path):
    wt.rand(5)
    wt.save({"rng": wt.get_rng_state()}, path)
    expected = wt.rand(5).tolist()
    wt.manual_seed(99)
    wt.set_rng_state(wt.load(path)["rng"])
    assert wt.rand(5).tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "kept"),
    [
        *[(each, each) for each in ("f2", "f8", "c8", "i1", "i2", "i4", "i8", "u1")],
        *[("u2", "i4"), ("u4", "i8"), ("u8", "i8")],
    ],
)
def test_a_width_is_kept_or_becomes_the_nearest_there_is(path, dtype, kept):
    safetensors.numpy.save_file({"x": np.array([0, 1, 127], dtype)}, path)
    loaded = wt.load(path)["x"]
    assert loaded.tolist() == [0, 1, 127]
    assert loaded.dtype.numpy == kept


@pytest.mark.parametrize(("shape", "expected"), [([2], [1.0, -3.140625]), ([], 1.0)])
def test_bfloat16(path, shape, expected):
    data = bytes.fromhex("803f49c0")[: 2 * math.prod(shape)]
    write_raw(path, {"x": {"dtype": "BF16", "shape": shape, "data_offsets": [0, len(data)]}}, data)
    assert wt.load(path)["x"].tolist() == expected


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("F8_E4M3", {0x01: 2**-9, 0x38: 1, 0x7E: 448, 0x7F: math.nan, 0x80: -0.0, 0xC4: -3}),
        ("F8_E5M2", {0x01: 2**-16, 0x3C: 1, 0x7B: 57344, 0x7D: math.nan, 0xFC: -math.inf}),
        ("F8_E4M3FNUZ", {0x01: 2**-10, 0x40: 1, 0x7F: 240, 0x80: math.nan, 0xFF: -240}),
        ("F8_E5M2FNUZ", {0x01: 2**-17, 0x40: 1, 0x7F: 57344, 0x80: math.nan}),
        ("F8_E8M0", {0x00: 2**-127, 0x7F: 1, 0xFE: 2**127, 0xFF: math.nan}),
    ],
)
def test_fp8(path, kind, values):
    entry = {"dtype": kind, "shape": [len(values)], "data_offsets": [0, len(values)]}
    write_raw(path, {"x": entry}, bytes(list(values)))
    assert repr(wt.load(path)["x"].tolist()) == repr([float(v) for v in values.values()])


def test_complex128_is_stored_as_pairs_in_a_version_of_its_own(path):
    grid = np.array([[1 / 3 + 5e-324j, complex(-0.0, math.nan)], [complex(math.inf, 1), 2j]])
    arrays = {"empty": grid[:0], "grid": grid.T, "real": np.ones((1, 2)), "scalar": grid[0, 0, ...]}
    tensors = {name: wt.tensor(array) for name, array in arrays.items()}
    for state in (arrays, tensors):
        wt.save(state, path)
        for name, loaded in wt.load(path).items():
            found, array = np.asarray(loaded), arrays[name]
            assert type(loaded) is type(state[name])
            assert (found.dtype, found.shape) == (array.dtype, array.shape)
            assert found.tobytes() == array.tobytes()
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["wgtensor.version"] == "2"
        assert file.get_tensor("scalar").tolist() == [1 / 3, 5e-324]


@pytest.mark.parametrize("names", ['["absent"]', '["odd"]', '["single"]', "[[]]", "3", "["])
def test_a_wrong_list_of_pairs_is_named(path, names):
    arrays = {"odd": np.ones(3), "single": np.ones(2, np.float32)}
    safetensors.numpy.save_file(arrays, path, {"wgtensor.complex128": names})
    with pytest.raises(ValueError, match="load: .* has a damaged wgtensor.complex128"):
        wt.load(path)


def test_a_dtype_converts_only_the_real_floats(path):
    wt.save({"a": wt.tensor([0.1], wt.float64), "b": wt.tensor([1j]), "c": wt.tensor([1])}, path)
    loaded = wt.load(path, dtype=wt.float32).values()
    assert [x.dtype for x in loaded] == [wt.float32, wt.complex64, wt.int64]
    assert [x.item() for x in loaded] == [np.float32(0.1).item(), 1j, 1]


def test_values_that_cannot_be_held_are_named(path):
    safetensors.numpy.save_file({"ids": np.array([1, 2**63], np.uint64)}, path)
    with pytest.raises(OverflowError, match=f"load: 'ids' holds integers from 1 to {2**63}"):
        wt.load(path)
    write_raw(path, {"w": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}}, bytes(1))
    with pytest.raises(TypeError, match="load: 'w' has the dtype F4"):
        wt.load(path)


def test_every_truncation_is_called_one(path):
    wt.save({"step": 1, "w": wt.ones(3)}, path)
    whole = path.read_bytes()
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="load: .*state.safetensors is truncated"):
            wt.load(path)


def written_by(writer):
    writer(buffer := io.BytesIO(), np.ones(3))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (written_by(np.savez), "a zip archive, as torch.save"),
        (written_by(np.save), "a .npy file"),
        (pickle.dumps({"w": [1.0]}), "a pickle"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"<!DOCTYPE html><title>404</title>", "not a safetensors file: it starts with b'<!DOC"),
        (b"\x02\0\0\0\0\0\0\0{]", "has a damaged header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        wt.load(path)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"__metadata__": {"wgtensor.version": "3"}}, "format version 3, but .* up to version 2"),
        ({"__metadata__": {"wgtensor.structure": '{"tensor":"w"}'}}, "damaged wgtensor.structure"),
        ({"w": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 0]}}, "damaged safetensors"),
        ({"w": 3}, "damaged header"),
    ],
)
def test_a_bad_header_is_named(path, header, cause):
    write_raw(path, header)
    with pytest.raises(ValueError, match=cause):
        wt.load(path)


def test_a_state_that_cannot_be_saved_leaves_the_old_file(path):
    wt.save({"epoch": 1}, path)
    with pytest.raises(TypeError, match=r"save: .* Linear at 'run.0' .* save its state_dict\(\)"):
        wt.save({"run": [wt.nn.Linear(1, 1)]}, path)
    (loop := []).append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        wt.save(loop, path)
    assert wt.load(path) == {"epoch": 1}


def test_bad_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.state'"):
        wt.save({}, tmp_path / "absent" / "state")
    with pytest.raises(ValueError, match="not a regular file"):
        wt.save({}, tmp_path)
    with pytest.raises(TypeError, match="path must be a string or a Path, not dict"):
        wt.save("swapped arguments", {})
    assert not list(tmp_path.iterdir())


def save_with_room_for_half(path, on_signal):
    """The kernel stops the write at the limit, with an error as on a full disk or with a kill."""
    script = (
        "import resource, signal, numpy, wgtensor\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))\n"
        f"signal.signal(signal.SIGXFSZ, signal.{on_signal})\n"
        f"wgtensor.save({{'epoch': 2, 'w': numpy.ones(100_000)}}, {str(path)!r})"
    )
    command, root = [sys.executable, "-B", "-c", script], Path(__file__).parents[1]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)


@posix_only
def test_running_out_of_space_leaves_the_old_file_and_no_litter(path):
    wt.save({"epoch": 1}, path)
    result = save_with_room_for_half(path, "SIG_IGN")
    assert f"[Errno {errno.EFBIG}]" in result.stderr
    assert wt.load(path) == {"epoch": 1}
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_a_kill_in_mid_write_leaves_the_old_file(path):
    wt.save({"epoch": 1}, path)
    assert save_with_room_for_half(path, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert wt.load(path) == {"epoch": 1}


@posix_only
def test_a_save_keeps_links_and_permissions(path):
    wt.save({"epoch": 1}, path)
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    wt.save({"epoch": 2}, link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
    assert wt.load(path) == {"epoch": 2}
