"""`Module.load_state_dict`, which changes either every tensor or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wgtensor import ops
from wgtensor.autograd import no_grad
from wgtensor.errors import error
from wgtensor.nn.parameter import Parameter
from wgtensor.tensor import Tensor

if TYPE_CHECKING:
    from wgtensor.nn.module import Module


class IncompatibleKeys(NamedTuple):
    """The names that only the module has, and those that only the state has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def load_into(
    module: Module, state: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise error(TypeError, f"the state must be a mapping, not {type(state).__name__}")
    targets = module.state_dict(keep_vars=True)
    keys = IncompatibleKeys(
        [name for name in targets if name not in state],
        [name for name in state if name not in targets],
    )
    sources = {name: _snapshot(name, state[name]) for name in targets if name in state}

    problems = [
        f"{name!r} has shape {tuple(source.shape)} in the state "
        f"but {tuple(targets[name].shape)} in the module"
        for name, source in sources.items()
        if source.shape != targets[name].shape
    ]
    if strict and keys.missing_keys:
        problems.append(f"missing keys {keys.missing_keys}")
    if strict and keys.unexpected_keys:
        problems.append(f"unexpected keys {keys.unexpected_keys}")
    if problems:
        raise error(ValueError, f"cannot load {type(module).__name__}: {'; '.join(problems)}")

    pairs = {name: (targets[name], new.to(targets[name].dtype)) for name, new in sources.items()}
    if assign:
        for name, (old, new) in pairs.items():
            path, _, attribute = name.rpartition(".")
            value = Parameter(new, old.requires_grad) if isinstance(old, Parameter) else new
            setattr(module.get_submodule(path), attribute, value)
    else:
        _copy_all(list(pairs.values()))
    return keys


def _snapshot(name: str, value: object) -> Tensor:
    """Take the value now: it may be a view of a tensor that is about to be overwritten."""
    if not isinstance(value, Tensor | np.ndarray):
        raise error(TypeError, f"{name!r} must be a tensor, not {type(value).__name__}")
    return ops.as_tensor(value).detach().clone()


def _copy_all(pairs: list[tuple[Tensor, Tensor]]) -> None:
    written: list[tuple[Tensor, Tensor]] = []
    with no_grad():
        try:
            for target, source in pairs:
                before = target.clone()
                target.copy_(source)
                written.append((target, before))
        except BaseException:
            for target, before in reversed(written):
                target.copy_(before)
            raise
