"""An export replaces only an export, and either wholly or not at all."""

import contextlib
import errno
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import wgtensor as wt
from tests.gpu.support import HANG_SECONDS, posix_only
from tests.sharing.test_export_contents import files_of
from wgtensor.exporting.folder import replace

NAMES = ["model.d.ts", "model.js", "model.safetensors"]


def export(folder, width):
    weight = wt.arange(float(width))
    wt.export(lambda x: x + weight, wt.ones(width), folder)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", ["checkpoint", "text", "folder", "link"])
def test_a_file_that_no_export_wrote_is_refused_before_anything_runs(name, kind, tmp_path):
    path = tmp_path / name
    {
        "checkpoint": lambda: wt.save({"w": wt.ones(2)}, path),
        "text": lambda: path.write_text("export const model = 1;"),
        "folder": path.mkdir,
        "link": lambda: path.symlink_to(tmp_path / "nowhere"),
    }[kind]()
    before = path.lstat()
    with pytest.raises(FileExistsError, match=f"{name} was not written by an export"):
        wt.export(lambda x: 1 / 0, wt.ones(1), tmp_path)
    after = path.lstat()
    assert os.listdir(tmp_path) == [name]
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_checkpoint_that_appears_meanwhile_is_kept(tmp_path):
    def function(x):
        (tmp_path / "model.safetensors").write_text("mine")
        return x

    with pytest.raises(FileExistsError):
        wt.export(function, wt.ones(1), tmp_path)
    assert files_of(tmp_path) == {"model.safetensors": b"mine"}


def test_an_export_is_replaced_and_its_neighbours_stay(tmp_path):
    export(tmp_path / "fresh", 3)
    export(site := tmp_path / "site", 2)
    others = {"index.html": b"page", "model.0123456789abcdef.safetensors": b"mine"}
    for name, content in others.items():
        (site / name).write_bytes(content)
    export(site, 3)
    assert files_of(site) == files_of(tmp_path / "fresh") | others


def at_each_step(monkeypatch, action):
    """Calls the action before and after each flush or rename."""

    def watched(function):
        return lambda *args: (action(), function(*args), action())

    monkeypatch.delenv("WGTENSOR_SHADER_DUMP", raising=False)  # A dump renames files too.
    for name in ("fsync", "replace"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))


@pytest.mark.parametrize(
    ("problem", "has_earlier"),
    [(OSError(errno.ENOSPC, "full"), True), (KeyboardInterrupt(), True), (OSError(), False)],
    ids=repr,
)
def test_a_failure_at_any_step_leaves_one_whole_export(problem, has_earlier, tmp_path, monkeypatch):
    export(tmp_path / "new", 3)
    (tmp_path / "old").mkdir()
    if has_earlier:
        export(tmp_path / "old", 2)
    outcomes = []
    for step in range(21):
        site = shutil.copytree(tmp_path / "old", tmp_path / str(step))
        before, steps = files_of(site), itertools.count()

        def fail(step=step, steps=steps):
            if next(steps) == step:
                raise problem

        with monkeypatch.context() as patch, contextlib.suppress(type(problem)):
            at_each_step(patch, fail)
            export(site, 3)
        outcomes.append([before, files_of(tmp_path / "new")].index(files_of(site)))
    assert next(steps) <= step and outcomes[:8] == [0] * 8 and outcomes[-1] == 1


@posix_only
def test_a_second_export_at_any_step_of_the_first_waits_its_turn(tmp_path, monkeypatch):
    import fcntl

    for width in (2, 3):
        export(tmp_path / str(width), width)
    first, second, flock = files_of(tmp_path / "2"), files_of(tmp_path / "3"), fcntl.flock
    for step in range(20):
        site, steps, started = tmp_path / f"site{step}", itertools.count(), []
        has_come_far = threading.Event()

        def start(step=step, site=site, steps=steps, started=started, has_come_far=has_come_far):
            if next(steps) == step:
                patch.setattr(fcntl, "flock", lambda *args: (has_come_far.set(), flock(*args)))
                started.append(other.submit(replace, site, second, "b" * 16))
                started[0].add_done_callback(lambda _: has_come_far.set())
                assert has_come_far.wait(HANG_SECONDS)

        with monkeypatch.context() as patch, ThreadPoolExecutor(1) as other:
            at_each_step(patch, start)
            replace(site, first, "a" * 16)
            started[0].result()
        assert files_of(site) == second


def killed_exports(folder, monkeypatch):
    """What a kill would leave at each step of replacing an export of 2 inputs by one of 3."""
    export(site := folder / "site", 2)
    copies = []
    with monkeypatch.context() as patch:
        at_each_step(patch, lambda: copies.append(shutil.copytree(site, folder / str(len(copies)))))
        export(site, 3)
    return copies


def test_the_next_export_clears_up_after_a_killed_one(tmp_path, monkeypatch):
    copies = killed_exports(tmp_path, monkeypatch)
    export(tmp_path / "fresh", 4)
    assert any(len(files_of(copy)) > len(NAMES) for copy in copies)
    for copy in copies:
        export(copy, 4)
        assert files_of(copy) == files_of(tmp_path / "fresh")
