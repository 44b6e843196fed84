"""Run a sample of transformers' own tests on the CPU, with `import wgtensor.torch` and without.

`python -m tests.parity.device.transformers_suite [pytest's options]` fails if any test ends in
two ways. The tests come from the source release of the installed version. It has the tests that all
models share, but not each model's file, so `transformers_models.py` applies them to tiny models.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
FILES = ("test_modeling_common.py", "test_monkey_patching.py")
# The shared tests import these classes of further tests, which the release leaves out.
ABSENT = {
    "exporters/test_export": "ExportTesterMixin",
    "generation/test_utils": "GenerationTesterMixin",
}


def _unpack_tests(scratch):
    release = f"transformers-{(version := importlib.metadata.version('transformers'))}"
    download = ["download", "--quiet", "--no-deps", "--no-binary=transformers", "--dest", scratch]
    subprocess.run([sys.executable, "-m", "pip", *download, f"transformers=={version}"], check=True)
    (package := scratch / "sample").mkdir()
    (package / "__init__.py").touch()
    with tarfile.open(scratch / f"{release}.tar.gz") as archive:
        for name in FILES:
            (package / name).write_bytes(archive.extractfile(f"{release}/tests/{name}").read())
    for module, name in ABSENT.items():
        (path := package / f"{module}.py").parent.mkdir()
        path.write_text(f"class {name}: pass")
    shutil.copy(HERE / "transformers_models.py", package / "test_models.py")


def _outcomes(scratch, *options):
    command = [sys.executable, "-m", "pytest", "sample/test_models.py", f"sample/{FILES[1]}"]
    paths = os.pathsep.join(filter(None, [str(HERE.parents[2]), os.environ.get("PYTHONPATH")]))
    settings = {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "TRANSFORMERS_TEST_DEVICE": "cpu"}
    with tempfile.TemporaryDirectory() as folder:
        command += [f"--junitxml={(report := Path(folder, 'report.xml'))}", *options]
        subprocess.run(command, cwd=scratch, env=os.environ | settings, stdout=subprocess.DEVNULL)
        cases = list(ElementTree.parse(report).iter("testcase"))
    return {f"{x.get('classname')}::{x.get('name')}": x[0].tag if len(x) else "pass" for x in cases}


def main(*options):
    with tempfile.TemporaryDirectory() as scratch:
        _unpack_tests(Path(scratch))
        plain, imported = (_outcomes(scratch, *options, *x) for x in ([], ["-p", "wgtensor.torch"]))
    differing = sorted(name for name in plain | imported if plain.get(name) != imported.get(name))
    for name in differing:
        print(f"{name}: {plain.get(name)} without the import, {imported.get(name)} with it")
    print(*sorted(name for name in plain if plain[name] in ("failure", "error")), sep="\n")
    print(f"Without: {dict(Counter(plain.values()))}. With: {dict(Counter(imported.values()))}.")
    sys.exit(bool(differing) or "pass" not in plain.values())


if __name__ == "__main__":
    main(*sys.argv[1:])
