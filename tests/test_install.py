"""The package works when installed, away from the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parent.parent

TRAIN = """
import sys
from pathlib import Path

import wgtensor as wt

assert Path(wt.__file__).resolve().is_relative_to(Path(sys.prefix).resolve()), wt.__file__

wt.manual_seed(0)
points, groups = wt.randn(64, 3), wt.arange(64) % 16
targets = wt.segment_sum(points @ wt.tensor([[1.0], [-2.0], [0.5]]), groups, 16)
model = wt.nn.Linear(3, 1)
optimizer = wt.optim.SGD(model.parameters(), lr=0.03)
for _ in range(200):
    optimizer.zero_grad()
    wt.nn.functional.mse_loss(wt.segment_sum(model(points), groups, 16), targets).backward()
    optimizer.step()
wt.export(model, points, "exported")
print(*model.weight.flatten().tolist())
"""

USERS_TEST = """
def test_plugin_is_loaded(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("wgtensor.testing.plugin")
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for name in ("wgtensor", "shaders"):
        shutil.copytree(ROOT / name, folder / name)
    settings = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        run("git", *settings, *command, cwd=folder)
    return folder


def install(requirement, folder):
    """The Python of a new environment, which borrows only its dependencies from this one."""
    venv.create(folder / "env", symlinks=os.name != "nt")
    python = folder / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-deps", requirement, cwd=folder)
    # Python does not follow the .pth files of a folder added this way, so an editable
    # install of the checkout stays out of sight.
    own = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=folder)
    Path(own.strip(), "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return python


def assert_trains(python, folder):
    weights = [float(word) for word in run(python, "-c", TRAIN, cwd=folder).split()]
    assert weights == pytest.approx([1.0, -2.0, 0.5], abs=1e-3)
    assert "export async function load" in (folder / "exported" / "model.js").read_text()


def build_wheel(source, folder):
    # `build` makes the wheel from the source archive, so this checks what that holds too.
    run(sys.executable, "-m", "build", "--outdir", folder, source, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_wheel(repository, tmp_path):
    wheel = build_wheel(repository, tmp_path)
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
    shaders = {f"wgtensor/{p.relative_to(ROOT).as_posix()}" for p in ROOT.glob("shaders/**/*.wgsl")}
    assert shaders and shaders <= packed

    python = install(wheel, tmp_path)
    assert_trains(python, tmp_path)
    (tmp_path / "test_user.py").write_text(USERS_TEST)
    run(python, "-m", "pytest", "test_user.py", cwd=tmp_path)


def test_git_url(repository, tmp_path):
    assert_trains(install(f"git+{repository.as_uri()}", tmp_path), tmp_path)
