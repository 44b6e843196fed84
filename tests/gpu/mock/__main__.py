"""Install what the mock GPU needs. With arguments, then run Python with them on the mock GPU."""

import os
import subprocess
import sys

from scripts import apt
from tests.gpu import mock


def install_what_is_missing():
    try:
        mock.variables()
    except RuntimeError:
        missing = [name for name in mock.PACKAGES if apt.installed_version(name) is None]
        if not missing:
            raise
        apt.install(missing, "The tests build a mock GPU.")


def main(arguments):
    if sys.platform != "linux":
        return "The mock GPU needs Linux." if arguments else 0
    try:
        install_what_is_missing()
    except apt.InstallError as problem:
        return f"Cannot build the mock GPU: {problem}."
    if not arguments:
        return 0
    environment = {name: x for name, x in (os.environ | mock.variables()).items() if x is not None}
    return subprocess.run([sys.executable, *arguments], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
