"""Runs data-apis/array-api-tests on `wgtensor.array_api`. No package holds them.

`python -m scripts.array_api_tests FOLDER [pytest's options]`
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

LEAST_SHARE = 0.96  # About what NumPy passes.
VARIABLES = {
    "ARRAY_API_TESTS_MODULE": "wgtensor.array_api",
    "ARRAY_API_TESTS_SKIP_DTYPES": "uint16,uint32,uint64",
    "GALLIVM_PERF": "nopt",  # Each shader runs on a few elements.
}


def main(folder: str = "", *options: str) -> int:
    if not folder or not Path(folder, "array-api", "src").is_dir():
        sys.exit("Name a checkout of data-apis/array-api-tests, with its submodule array-api.")
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [sys.executable, "-m", "pytest", "array_api_tests", "-q", "--tb=line", "-Wignore"]
        command += ["--hypothesis-disable-deadline", "--hypothesis-derandomize", "--json-report"]
        command += [f"--json-report-file={report}", *options]
        subprocess.run(command, cwd=folder, env=os.environ | VARIABLES)
        counts = json.loads(report.read_text(encoding="utf-8"))["summary"]
    passed, total = counts.get("passed", 0), counts["total"]
    print(f"{passed} of {total} pass")
    return int(not passed or passed < LEAST_SHARE * total)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
