"""npm, from the system's Node.js or else conda-forge's."""

import os
import shutil

from scripts import apt, drivers


def program():
    """Its path, and the environment in which it finds Node.js."""
    environment = dict(os.environ)
    if not shutil.which("npm"):
        node = drivers.drivers_folder() / "node"
        if not node.exists():
            drivers.conda_create(node, "nodejs=24")
        environment["PATH"] = f"{node / 'bin'}{os.pathsep}{environment['PATH']}"
    return shutil.which("npm", path=environment["PATH"]), environment


def install(folder, *packages):
    """Install the packages, or else those of the folder's package.json, into its node_modules."""
    npm, environment = program()
    options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
    folder.mkdir(parents=True, exist_ok=True)
    apt.run([npm, "install", *options, "--prefix", ".", *packages], cwd=folder, env=environment)
