"""The transformer learns, resumes to the same bits, and gives the same model on two ranks."""

import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

import char_transformer as demo
import common
import wgtensor as wt
from tests.demos.processes import run_python

SMALL = ["--context", "8", "--width", "16", "--heads", "2", "--layers", "1", "--batch", "7"]
TEXT = "naïve café\n" * 20


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")


def test_learns_a_repeating_text(capsys):
    demo.main(
        ["text.txt", *SMALL, "--steps", "60", "--lr", "0.03", "--prompt", "caf", "--sample", "20"]
    )
    assert "--- sample ---\ncafé\nnaïve café\n" in capsys.readouterr().out


@pytest.mark.slow
def test_a_run_resumed_in_a_new_process_ends_on_the_same_bits(tmp_path):
    options = [*SMALL, "--steps", "12", "--dropout", "0.2", "--sample", "0"]
    demo.main([*options, "--checkpoint", "unbroken"])
    demo.main([*options, "--checkpoint", "resumed", "--stop-after", "5"])
    result = run_python(demo.__file__, "--checkpoint", "resumed", "--sample", "0", cwd=tmp_path)
    assert "Resuming resumed after step 5" in result.stdout

    unbroken, resumed = load_file("unbroken"), load_file("resumed")
    assert "optimizer.state.0.exp_avg" in unbroken
    assert {k: v.tobytes() for k, v in resumed.items()} == {
        k: v.tobytes() for k, v in unbroken.items()
    }
    assert wt.load("resumed")["losses"] == wt.load("unbroken")["losses"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="PyPI has no MPI for Windows")
def test_two_ranks_train_the_model_that_one_process_does(tmp_path):
    options = ["text.txt", *SMALL, "--steps", "6", "--sample", "0", "--checkpoint"]
    demo.main([*options, "one"])
    assert "rank 1" in run_python(demo.__file__, *options, "two", cwd=tmp_path, ranks=2).stdout

    # Outputs, not weights: Adam amplifies rounding in the keys' bias, which has no effect.
    def logits(path):
        model = demo.Transformer(len(set(TEXT)), 8, 16, 2, 1, 0.0)
        model.load_state_dict(wt.load(path)["model"])
        return model(wt.arange(8)[None]).detach()

    np.testing.assert_allclose(logits("two"), logits("one"), rtol=0, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--checkpoint", "run"], "trained on another text"),
        (["text.txt", "--checkpoint", "run", "--width", "32"], "trained with --width 16"),
        (["text.txt", "--context", "500"], "220 characters, too few"),
        (["text.txt", "--prompt", "z"], "never uses the prompt's ['z']"),
        (["text.txt", "--checkpoint", "absent/run"], "a folder that exists"),
    ],
)
def test_bad_options_keep_the_checkpoint(arguments, message, capsys, tmp_path):
    demo.main(["text.txt", *SMALL, "--steps", "1", "--sample", "0", "--checkpoint", "run"])
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(SystemExit):
        demo.main(arguments)
    assert message in capsys.readouterr().err
    assert (tmp_path / "run").read_bytes() == before


def test_another_file_is_not_taken_for_a_checkpoint():
    with pytest.raises(common.InputError, match="text.txt is not a safetensors file"):
        demo.main(["--checkpoint", "text.txt"])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "saved").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert common.read_text("saved") == TEXT


def test_accents_are_joined_to_their_letters(tmp_path):
    (tmp_path / "saved").write_text("cafe\u0301", encoding="utf-8")
    assert common.read_text("saved") == "caf\u00e9"


def test_a_code_page_must_be_named(tmp_path):
    (tmp_path / "saved").write_bytes(TEXT.encode("cp1252"))
    with pytest.raises(common.InputError, match="line 1 .* not valid utf-8.*--encoding"):
        common.read_text("saved")
    assert common.read_text("saved", "cp1252") == TEXT
