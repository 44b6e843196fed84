"""Installing and unpacking Debian or Ubuntu packages. Uses the standard library only.

`python -m scripts.apt PACKAGE` installs one.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class InstallError(Exception):
    """Something could not be installed. The message says what, and why."""


def run(command, **options):
    """Run one step of an installation."""
    if subprocess.run(command, **options).returncode != 0:
        raise InstallError(f"`{' '.join(map(str, command))}` failed")


def install(packages, reason):
    """Install system packages, after saying which and why."""
    names = " ".join(packages)
    _require_apt(names)
    print(f"{reason} Installing {names} with apt-get.", flush=True)
    _apt_as_root("update")
    _apt_as_root("install", "--yes", "--no-install-recommends", *packages)


def install_missing(packages, reason):
    if missing := [name for name in packages if installed_version(name) is None]:
        install(missing, reason)


def unpack(package, folder):
    """Put a package's files under `folder` without installing it."""
    _require_apt(package)
    print(f"Unpacking {package} into {folder}.", flush=True)
    with tempfile.TemporaryDirectory() as downloads:
        download = ["apt-get", "download", "-qq", package]
        try:
            run(download, cwd=downloads)
        except InstallError:  # only refreshing the package lists needs root
            _apt_as_root("update")
            run(download, cwd=downloads)
        folder.mkdir(parents=True, exist_ok=True)
        run(["dpkg-deb", "--extract", next(Path(downloads).glob("*.deb")), folder])


def installed_version(package):
    """The package's version, or None if it is not installed."""
    if not shutil.which("dpkg-query"):
        return None
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}\n", package]
    for line in subprocess.run(query, capture_output=True, text=True).stdout.splitlines():
        status, _, version = line.partition(" ")
        if status == "installed":
            return version
    return None


def _require_apt(names):
    if not shutil.which("apt-get"):
        raise InstallError(f"there is no apt-get here; install your system's version of {names}")


def _apt_as_root(*arguments):
    command = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", *arguments]
    if os.geteuid() != 0:
        if not shutil.which("sudo"):
            raise InstallError(f"`apt-get {' '.join(arguments)}` needs root, and sudo is missing")
        command.insert(0, "sudo")
    run(command)


if __name__ == "__main__":
    try:
        install([sys.argv[1]], f"{sys.argv[1]} is missing.")
    except InstallError as problem:
        sys.exit(f"Cannot install {sys.argv[1]}: {problem}.")
