"""Keeps pickles loading after a module moves, or a function goes.

A pickle names a class or a function by the module that defined it, and a model that holds
`wt.relu` as its activation has such a name in it. So each old path stays in `sys.modules`.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import NoReturn

# A module of an earlier release, and the modules that hold its contents. It may still exist.
MOVED = {
    "compiler.compiled": ["compiler.function", "compiling"],
    "compiler.eager_fusion": ["compiler.function"],
    "compiler.hooks": ["compiler.function"],
    "einsum": ["ops.linear_algebra.einsum"],
    "func.compiling": ["compiler.function", "compiling"],
    "nn.hooks": ["core.hooks"],
    "ops.arithmetic": ["ops.elementwise.arithmetic"],
    "ops.bounds": ["ops.factories.bounds"],
    "ops.creation": ["ops.factories.creation"],
    "ops.diagonals": ["ops.shapes.diagonals"],
    "ops.extremes": ["ops.reduction.extremes"],
    "ops.factories.random": ["ops.factories.fills"],
    "ops.gathers": ["ops.indexing.gathers"],
    "ops.generator": ["ops.factories.generator"],
    "ops.indices": ["ops.indexing.checks"],
    "ops.joining": ["ops.shapes.joining"],
    "ops.logic": ["ops.elementwise.logic"],
    "ops.masks": ["ops.indexing.masks"],
    "ops.moments": ["ops.reduction.moments"],
    "ops.products": ["ops.linear_algebra.products"],
    "ops.random": ["ops.factories.random", "ops.factories.fills"],
    "ops.ranges": ["ops.factories.ranges"],
    "ops.rearrange": ["ops.shapes.rearrange"],
    "ops.reductions": ["ops.reduction.sums"],
    "ops.running": ["ops.reduction.scans"],
    "ops.runs": ["ops.indexing.ragged"],
    "ops.scatters": ["ops.indexing.scatters"],
    "ops.segments": ["ops.indexing.segments"],
    "ops.sorting": ["ops.ordering.sorting"],
    "ops.splitting": ["ops.shapes.splitting"],
    "ops.subscript": ["ops.indexing.subscripts"],
    "ops.unary": ["ops.elementwise.transcendental", "ops.elementwise.unary"],
    "ops.uniqueness": ["ops.ordering.uniqueness"],
    "ops.views": ["ops.shapes.views"],
}

# Functions that are gone. A pickle that names one still opens, and only a call of it fails.
_HOOKS = ["effect", "guard", "outside", "scalars"]
REMOVED = {
    "compiler": _HOOKS,
    "compiler.hooks": _HOOKS,
    "ops.limits": ["are_pytorch_dtypes_enabled", "use_pytorch_dtypes"],
}


def _removed(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(f"{name}: this was removed in 0.3; CHANGELOG.md has the upgrade step")

    return refuse


def register_old_paths() -> None:
    for old, homes in MOVED.items():
        names = vars(sys.modules.setdefault(f"wgtensor.{old}", ModuleType(f"wgtensor.{old}")))
        for home in homes:
            for name, value in vars(import_module(f"wgtensor.{home}")).items():
                if not name.startswith("__"):
                    names.setdefault(name, value)
    for module, gone in REMOVED.items():
        vars(sys.modules[f"wgtensor.{module}"]).update({name: _removed(name) for name in gone})
