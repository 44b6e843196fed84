"""Install the linters of the JavaScript, and run `npm run lint`."""

import subprocess
import sys

from scripts import apt, drivers, npm


def main():
    npm.install(drivers.ROOT)
    program, environment = npm.program()
    return subprocess.run([program, "run", "--silent", "lint"], cwd=drivers.ROOT, env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main().returncode)
    except apt.InstallError as problem:
        sys.exit(f"Cannot install the JavaScript linters: {problem}.")
