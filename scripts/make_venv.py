"""Create a virtual environment with pip in it: `python3 -m scripts.make_venv FOLDER`.

Debian and Ubuntu leave `ensurepip` out of Python, so that `python3 -m venv` fails there.
"""

import importlib.util
import subprocess
import sys
import venv
from pathlib import Path

from scripts import apt

OLDEST_PYTHON = (3, 11)


def create(folder):
    if not importlib.util.find_spec("ensurepip"):
        if _create_with_system_pip(folder):
            return
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-venv"
        apt.install([package], "This Python cannot create virtual environments.")
    apt.run([sys.executable, "-m", "venv", folder])


def _create_with_system_pip(folder):
    """Preferred to installing a package, because it needs no root."""
    if not importlib.util.find_spec("pip"):
        return False
    venv.create(folder, symlinks=True, with_pip=False)
    python = Path(folder, "bin", "python")
    command = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "pip"]
    return subprocess.run(command).returncode == 0


def main():
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("wgtensor needs Python 3.11 or newer. Name one with `make PYTHON=python3.11 ...`.")
    try:
        create(sys.argv[1])
    except apt.InstallError as problem:
        sys.exit(f"Cannot create a virtual environment: {problem}.")


if __name__ == "__main__":
    main()
