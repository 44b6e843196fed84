"""PyTorch's private names appear in one module, so that a new version is checked in one place."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "wgtensor"
TREES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}
PRIVATE = PACKAGE / "torch/private.py"


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def own_names():
    """Those that the rest of the package defines, and those of a named tuple."""
    names = {"_replace", "_asdict", "_fields"}
    for path, tree in TREES.items():
        for node in ast.walk(tree) if path.relative_to(PACKAGE).parts[0] != "torch" else ():
            if isinstance(node, ast.FunctionDef):
                names.add(node.name)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                names.add(node.attr)
    return names - {"_values", "_base", "_version"}  # PyTorch has these too.


def foreign_names(tree, own, adapts_library):
    """A file that adapts another library is the one place for that library's private names."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("torch"):
            yield from filter(is_private, [*node.module.split("."), *[x.name for x in node.names]])
        elif isinstance(node, ast.Attribute) and is_private(node.attr):
            owner = ast.unparse(node.value)
            if adapts_library and owner.partition(".")[0] != "torch":
                continue
            # An ATen op is named by its schema, which is as stable as the table of ops.
            if owner != "self" and not owner.endswith("aten") and node.attr not in own:
                yield f"{owner}.{node.attr}"


def test_only_one_module_uses_them():
    own = own_names()
    found = {
        path.name: names
        for path, tree in TREES.items()
        if PACKAGE / "torch" in path.parents
        and (names := list(foreign_names(tree, own, path.parent.name == "libraries")))
    }
    assert list(found) == [PRIVATE.name], found
