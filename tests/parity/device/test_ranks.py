"""Two ranks on this machine, under `torchrun`. The programs that they run are in ranks/."""

import json

from tests.parity.device.ranks.checks import CHECKS
from tests.parity.device.ranks.launching import torchrun


def test_two_ranks(tmp_path):
    """One test, so that one job serves all the checks however the tests are spread."""
    status, errors = torchrun("tests.parity.device.ranks", tmp_path)
    assert status == 0, errors
    for rank in range(2):
        report = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert report["after"] == report["before"], "the import changed a program on the CPU"
        assert not report["opened_device"]
        assert report["passed"] == [check.__name__ for check in CHECKS]


def test_a_rank_that_dies_ends_the_job_with_an_error(tmp_path):
    status, errors = torchrun("tests.parity.device.ranks.dying", tmp_path)
    assert status != 0
    assert "SIGKILL" in errors
    for error in json.loads((tmp_path / "errors.json").read_text()):
        assert "gloo" in str(error)
