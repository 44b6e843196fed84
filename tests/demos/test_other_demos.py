"""Graph classification, per-sample clipping, the particle simulation, and every demo's --help."""

import importlib
import re

import numpy as np
import pytest

import graph_classification
import particle_in_cell
import per_sample_clipping
import wgtensor as wt
from tests.demos.processes import ROOT, run_python

DEMOS = [path.stem for path in (ROOT / "demos").glob("*.py") if "__main__" in path.read_text()]


# Two demos need PyTorch, so `make parity` tests them.
@pytest.mark.parametrize("name", sorted(set(DEMOS) - {"lora_finetune", "pyg_gcn"}))
def test_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(name).main(["--help"])
    assert "--seed" in capsys.readouterr().out


def test_clipping_each_sample_resists_corrupt_ratings(capsys, tmp_path):
    per_sample_clipping.main(["--plot", str(tmp_path / "p.png")])
    batch, per_sample = map(float, re.findall(r"test error ([\d.]+)", capsys.readouterr().out))
    assert per_sample < 0.2
    assert batch > 1
    assert (tmp_path / "p.png").exists()


def test_the_deposit_shares_each_charge_between_two_points():
    cells = particle_in_cell.CELLS
    density = particle_in_cell.density(wt.tensor([2.25, cells - 0.5, cells, 2.0]))
    expected = np.zeros(cells)
    expected[[0, 2, 3, -1]] = 1.5, 1.75, 0.25, 0.5
    np.testing.assert_allclose(density.numpy() * 4 / cells, expected, atol=1e-6)


def test_the_instability_grows_as_theory_says(capsys, tmp_path):
    particle_in_cell.main(["--particles", "16384", "--plot", str(tmp_path / "p.png")])
    output = capsys.readouterr().out
    assert float(re.search(r"Growth rate ([\d.]+)", output)[1]) == pytest.approx(8**-0.5, rel=0.05)
    assert float(re.search(r"within ([\d.]+)%", output)[1]) < 2
    assert (tmp_path / "p.png").exists()


@pytest.mark.slow
def test_graphs_of_digits_are_classified(tmp_path):
    script = ROOT / "demos/graph_classification.py"
    output = run_python(script, "--epochs", 4, cwd=tmp_path, optimized=True).stdout
    assert float(re.search(r"held-out digits: ([\d.]+)%", output)[1]) >= 95
    assert (tmp_path / "graph_classification.png").exists()


def test_a_digit_becomes_a_graph_of_touching_pixels():
    images = wt.zeros(2, 8, 8)
    images[0, 0, 0] = images[0, 1, 1] = images[0, 7, 7] = images[1, 0, 1] = 16
    features, edges, graph_ids = graph_classification.as_graphs(images)
    assert features[2].tolist() == [1, 1, 1] and graph_ids.tolist() == [0, 0, 0, 1]
    assert edges.tolist() == [[1, 0], [0, 1]]
