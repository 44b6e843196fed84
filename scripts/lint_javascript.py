"""Run `npm run lint`, with the system's Node.js or else conda-forge's."""

import os
import shutil
import subprocess
import sys

from scripts import apt, drivers


def main():
    environment = dict(os.environ)
    if not shutil.which("npm"):
        node = drivers.drivers_folder() / "node"
        if not node.exists():
            drivers.conda_create(node, "nodejs=24")
        environment["PATH"] = f"{node / 'bin'}{os.pathsep}{environment['PATH']}"
    npm = shutil.which("npm", path=environment["PATH"])
    options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
    apt.run([npm, "install", *options], cwd=drivers.ROOT, env=environment)
    return subprocess.run([npm, "run", "--silent", "lint"], cwd=drivers.ROOT, env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main().returncode)
    except apt.InstallError as problem:
        sys.exit(f"Cannot install the JavaScript linters: {problem}.")
