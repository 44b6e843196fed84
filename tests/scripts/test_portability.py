"""What `make portability` does without its tools. The tools prove themselves on planted shaders."""

import os
import re
import sys

import pytest

import wgtensor as wt
from scripts import matrix
from scripts.apt import InstallError
from scripts.drivers import Driver
from scripts.portability import __main__ as portability
from scripts.portability import scalar_code, worker
from scripts.portability.common import Run, ToolError, Verdicts, compile_in_workers, read
from tests.gpu.support import linux_only, python
from wgtensor.gpu import library
from wgtensor.gpu.library import functions_in

pytestmark = linux_only

PROGRAM = """
import wgtensor as wt

x = wt.tensor([1.0, 2.0, 3.0])
print(wt.compile(lambda x, y: ((x + y) - x).exp().sum())(x, x * 2).item())
"""


@pytest.fixture(scope="module")
def dumped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump") / "new folder"
    done = python("-c", PROGRAM, WGTENSOR_SHADER_DUMP=str(folder), WGTENSOR_POISON=None)
    assert done.returncode == 0, done.stderr
    return sorted(folder.iterdir())


def test_the_dump_has_each_shader_under_its_templates_name(dumped):
    assert all(re.fullmatch(r"\w+-[0-9a-f]{16}\.wgsl", path.name) for path in dumped)
    assert any(path.name.startswith("reduce-") and "exp_f32" in read(path) for path in dumped)


def test_a_users_mistake_stays_out_of_the_dump(tmp_path, monkeypatch):
    monkeypatch.setenv("WGTENSOR_SHADER_DUMP", str(tmp_path))
    broken = wt.kernel("out[i] = no_such_name;", inputs=["x"], outputs=["out"])
    x = wt.ones(2)
    with pytest.raises(ValueError, match="no_such_name"):
        broken(x, out=x)
    assert not list(tmp_path.glob("user-*"))


def test_the_proxy_finds_all_three_kinds_of_code_in_a_real_shader(dumped):
    """It reads the generator's text, and would pass anything if that changed under it."""
    [code] = [text for text in map(read, dumped) if "exp_f32" in text]
    functions = functions_in(code)
    [program] = scalar_code.expressions(functions)
    assert re.findall(r"\b(\w+)_f32\(", str(program)) == ["add", "sub", "exp"]
    assert program.inputs == 3  # x, y, and the total that the result is added to.
    assert program.steps[1].operands == (3, 0)
    assert program.results == (6,)
    assert library.function("scaled_exp") in program.functions
    assert any("exp_f32" in str(op.program) for op in scalar_code.ops(functions))
    template = scalar_code.template_code(code)
    assert "fn main" in template
    assert "exp_f32" not in template


@pytest.mark.parametrize("name", portability.CHECKS)
def test_every_check_has_a_planted_shader(name):
    planted = portability.planted_for(name)
    assert planted
    assert all(read(path).startswith("// Must fail with: ") for path in planted)


def test_verdicts_that_fail_a_check(tmp_path):
    real, planted = tmp_path / "real.wgsl", tmp_path / "planted.wgsl"
    planted.write_text("// Must fail with: wrong type\n")

    def problems(errors, skipped=None):
        return "\n".join(
            portability.problems_in(Verdicts(errors, skipped or {}), [real], [planted])
        )

    assert problems({real: "", planted: "error: wrong type"}) == ""
    assert problems({planted: "wrong type"}, {real: "a feature"}) == ""
    assert "real.wgsl:\nbad call" in problems({real: "bad call", planted: "wrong type"})
    assert "it was not checked" in problems({planted: "wrong type"})
    assert "but it passed" in problems({real: "", planted: ""})
    assert "but it gave: no compiler" in problems({real: "", planted: "no compiler"})
    assert portability.problems_in(Verdicts({real: ""}), [real], [])


def test_only_a_hardware_shader_is_excused_for_a_feature(tmp_path):
    code, feature = "array<atomic<f32>>", "shader-float32-atomic"
    assert worker.missing_feature(tmp_path / "hardware/a.wgsl", code, ()) == feature
    assert worker.missing_feature(tmp_path / "hardware/a.wgsl", code, [feature]) is None
    assert worker.missing_feature(tmp_path / "baseline/a.wgsl", code, ()) is None


CRASHING_WORKER = """
import json, sys
with open(sys.argv[2], "w", buffering=1) as results:
    print("{}", file=results)
    for path in json.load(open(sys.argv[1])):
        assert "fatal" not in path
        print('{"error": ""}', file=results)
"""


def test_a_crash_fails_one_shader_and_the_rest_are_checked(tmp_path):
    paths = [tmp_path / name for name in ("first", "fatal", "last")]
    command = [sys.executable, "-c", CRASHING_WORKER]
    errors = compile_in_workers(Run(tmp_path, 1), command, None, paths).errors
    assert ["crashed" in errors[path] for path in paths] == [False, True, False]


def test_a_compiler_that_does_not_start_is_no_pass(tmp_path):
    with pytest.raises(ToolError, match="did not start"):
        compile_in_workers(Run(tmp_path, 1), [sys.executable, "-c", ""], None, [tmp_path / "a"])


def test_a_tool_that_cannot_be_installed_fails_the_run_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DRIVERS_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", os.devnull)
    assert portability.main(["--only", "metal"]) == 1
    assert re.search(r"metal +NOT RUN, cannot be installed.*clang-19", capsys.readouterr().out)

    monkeypatch.setattr("scripts.apt.install_missing", lambda packages, reason: None)
    assert portability.main(["--only", "spirv-val"]) == 1
    assert re.search(r"spirv-val +NOT RUN.*mesa-lavapipe.*micromamba", capsys.readouterr().out)


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--strict"], 1)])
def test_a_missing_driver_fails_a_strict_matrix(options, status, monkeypatch, capsys):
    def missing():
        raise InstallError("no such package")

    def present():
        return Driver({}, ("a driver",))

    monkeypatch.setattr(matrix, "RUNS", {"present": (present, {}), "absent": (missing, {})})
    monkeypatch.setattr(matrix, "run_tests", lambda *_: True)
    monkeypatch.setattr(sys, "argv", ["matrix", *options])
    with pytest.raises(SystemExit) as exit:
        matrix.main()
    assert exit.value.code == status
    assert re.search(r"absent +NOT RUN.*no such package", capsys.readouterr().out)
