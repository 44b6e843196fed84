"""A part of PyTorch's and PyG's own tests, and the demo. docs/pytorch.md says how to run all."""

import os
import shutil
from pathlib import Path

import pytest
import torch

import pyg_gcn
from tests import test_docs
from tests.parity.device import databases, pyg_suite

pytestmark = pytest.mark.filterwarnings("ignore")

PLANETOID = Path(os.environ.get("PLANETOID_DIR", Path.home() / ".cache/wgtensor/planetoid"))
PYG_TESTS = os.environ.get("PYG_TESTS")
REFUSED = "chalf", "hash_tensor", "linalg.ldl_"
PARTS = 4  # So that the workers share them.


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("database", ["OPS", "MODULES"])
def test_every_seventh_entry_is_right_or_refused(database, part):
    names = databases.ops_in(torch.float32) if database == "OPS" else list(databases.MODULES)
    names = names[7 * part :: 7 * PARTS]
    outcomes = {name: databases.outcome(name) for name in names}
    expected = {name: "missing" if name.startswith(REFUSED) else "right" for name in names}
    assert {name: found for name, found in outcomes.items() if found[0] != expected[name]} == {}


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.float16], ids=str)
@pytest.mark.parametrize("name", ["add", "sum", "amax", "cummax", "index_put", "scatter_add", "eq"])
def test_other_dtypes(name, dtype):
    databases.check_op(name, dtype)


@pytest.mark.parametrize("name", ["huber_loss", "smooth_l1_loss"])
def test_a_loss_that_works_in_float32_still_writes_a_half(name):
    databases.check_op(f"nn.functional.{name}", torch.float16)


@pytest.mark.skipif(not PYG_TESTS, reason="PYG_TESTS does not name PyG's tests")
def test_a_part_of_pygs_suite_passes_after_the_import_and_on_the_device(tmp_path):
    names = (
        "nn/conv/test_gcn_conv",
        "nn/pool/test_glob",
        "utils/test_scatter",
        "utils/test_coalesce",
    )
    for place in ("imported", "webgpu"):
        passed, failed = pyg_suite.compare(
            Path(PYG_TESTS), tmp_path, place, [f"test/{name}.py" for name in names]
        )
        assert len(passed) > 20 and not failed


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    test_docs.run_examples(test_docs.ROOT / "docs/pytorch.md", tmp_path, monkeypatch)


def test_the_demos_help(capsys):
    with pytest.raises(SystemExit, match="0"):
        pyg_gcn.main(["--help"])
    assert "--seed" in capsys.readouterr().out


def test_the_demo_ends_on_the_same_bits_twice(capsys):
    runs = [pyg_gcn.main(["--dataset", "karate", "--epochs", "50"]) for _ in range(2)]
    assert all(map(torch.equal, *[model.parameters() for model in runs]))
    assert float(capsys.readouterr().out.split()[-1].rstrip("%")) > 60  # Chance is 25.


@pytest.mark.skipif(not PLANETOID.is_dir(), reason=f"Planetoid's files are not in {PLANETOID}")
def test_the_demo_reaches_81_percent_on_cora(capsys, tmp_path):
    shutil.copytree(PLANETOID, tmp_path / "Cora" / "raw")
    pyg_gcn.main(["--root", str(tmp_path)])
    assert float(capsys.readouterr().out.split()[-1].rstrip("%")) >= 81
