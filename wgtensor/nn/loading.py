"""`Module.load_state_dict`, and what optimizers share with it: all of a state loads, or none."""

from __future__ import annotations

import copy
import inspect
import numbers
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from wgtensor import ops
from wgtensor.autograd import no_grad
from wgtensor.cells.cell import write_lock
from wgtensor.errors import error, warn
from wgtensor.interrupts import uninterrupted
from wgtensor.nn import pytorch
from wgtensor.nn.parameter import Parameter
from wgtensor.tensor import Tensor

if TYPE_CHECKING:
    from wgtensor.nn.module import Module

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The names that only the module has, and those that only the state has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def declared_state(module: Module, keep_vars: bool) -> dict[str, Any]:
    """What the module's `state_dict` gives. A subclass's version may take no arguments."""
    method = module._original().state_dict
    options = {"keep_vars": True} if keep_vars else {}
    try:
        inspect.signature(method).bind(**options)
    except TypeError:
        options = {}
    return method(**cast(Any, options))


def _targets(module: Module) -> tuple[dict[str, Any], set[str]]:
    """What a load may write to, by name, and the names that a state must have.

    A subclass's `state_dict` may leave tensors out, or give copies, and a write to one of those
    would be lost. So its entries count only where they add a name for a tensor that lasts.
    """
    targets: dict[str, Any] = {}
    optional = set()
    for path, owner in module.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        targets |= {prefix + name: value for name, value in owner._own_state(True).items()}
        optional |= {prefix + name for name in getattr(type(owner), "_optional_state", ())}
    declared = declared_state(module, True)
    required = (declared.keys() & targets.keys()) - optional
    if added := [name for name in declared if name not in targets]:
        again = declared_state(module, True)
        for name in added:
            first, second = declared[name], again.get(name)
            are_tensors = isinstance(first, Tensor) and isinstance(second, Tensor)
            if are_tensors and first._cell.storage is cast(Tensor, second)._cell.storage:
                targets[name] = first
                required.add(name)
    return targets, required


def load_into(
    module: Module, state: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise error(TypeError, f"the state must be a mapping, not {type(state).__name__}")
    targets, required = _targets(module)
    keys = IncompatibleKeys(
        [name for name in targets if name not in state and name in required],
        [name for name in state if name not in targets],
    )
    found = [name for name in targets if name in state]
    extras = {
        name: restored(name, state[name], like=targets[name]) for name in found if _is_extra(name)
    }
    sources = {name: snapshot(name, state[name]) for name in found if name not in extras}
    if assign:  # The module then shares the state's tensors, as in PyTorch.
        sources |= {
            name: state[name].detach() for name in sources if isinstance(state[name], Tensor)
        }
    for name, source in sources.items():
        # PyTorch accepts this too: its early versions had no 0-d tensors.
        if source.shape == (1,) and targets[name].shape == ():
            sources[name] = source[0]

    problems = [
        f"{name!r} has shape {tuple(source.shape)} in the state "
        f"but {tuple(targets[name].shape)} in the module"
        for name, source in sources.items()
        if source.shape != targets[name].shape
    ]
    problems += [
        f"{name!r} is {source.dtype.name} in the state but real in the module"
        for name, source in sources.items()
        if source.dtype.is_complex and not targets[name].dtype.is_complex
    ]
    # Files from version 0.1.0 hold no extra state, so its absence is only worth a warning.
    lacking = [name for name in keys.missing_keys if not _is_extra(name)]
    if strict and lacking:
        problems.append(f"missing keys {keys.missing_keys}")
    if strict and keys.unexpected_keys:
        problems.append(f"unexpected keys {keys.unexpected_keys}")
    if problems:
        raise error(ValueError, f"cannot load {type(module).__name__}: {'; '.join(problems)}")
    if strict and keys.missing_keys:
        warn(f"the state lacks {keys.missing_keys}, which stay as they are")
    if keys.missing_keys and keys.unexpected_keys and not found:
        first = f"the state has {keys.unexpected_keys[0]!r}, the module {keys.missing_keys[0]!r}"
        warn(f"no key matches, so nothing is loaded: {first}")

    values = {name: _converted(new, targets[name], assign) for name, new in sources.items()}
    # An exception undoes the changes so far. The copies come last, and undo themselves.
    with write_lock, uninterrupted(), ExitStack() as undo:
        for name, extra in extras.items():
            owner = module.get_submodule(name.rpartition(".")[0])
            undo.callback(owner.set_extra_state, copy.deepcopy(targets[name]))
            owner.set_extra_state(extra)
        if assign:
            for name, new in values.items():
                path, _, attribute = name.rpartition(".")
                owner, old = module.get_submodule(path), targets[name]
                value = Parameter(new, old.requires_grad) if isinstance(old, Parameter) else new
                setattr(owner, attribute, value)
                undo.callback(setattr, owner, attribute, old)
        else:
            copy_all((targets[name], new) for name, new in values.items())
        undo.pop_all()
    return keys


def _converted(new: Tensor, target: Tensor, assign: bool) -> Tensor:
    """As in PyTorch, assigned floats keep their own width."""
    keeps_dtype = assign and new.dtype.is_inexact and new.dtype.category == target.dtype.category
    return new if keeps_dtype else new.to(target.dtype)


def _is_extra(name: str) -> bool:
    return name.rpartition(".")[2] == EXTRA_STATE


def snapshot(name: str, value: object) -> Tensor:
    """Take the value now: it may be a view of a tensor that is about to be overwritten."""
    if pytorch.is_tensor(value):
        value = pytorch.to_numpy(name, value)
    if not isinstance(value, Tensor | np.ndarray):
        raise error(TypeError, f"{name!r} must be a tensor, not {type(value).__name__}")
    try:
        return ops.as_tensor(value).detach().clone()
    except OverflowError:
        raise error(OverflowError, f"{name!r} holds integers beyond int64") from None


def restored(name: str, value: Any, like: Any = None) -> Any:
    """A deep copy of a saved value, with PyTorch's tensors as ours.

    `like` is the value that it replaces. Where that has a number, a tensor becomes a number too,
    since PyTorch lets options such as `lr` be tensors.
    """
    if isinstance(value, Tensor) or pytorch.is_tensor(value):
        if isinstance(like, numbers.Real) and value.numel() == 1:
            return value.item()
        return snapshot(name, value)
    if type(value) in (list, tuple):
        models = dict(enumerate(like)) if isinstance(like, list | tuple) else {}
        return type(value)(restored(name, item, models.get(i)) for i, item in enumerate(value))
    if isinstance(value, dict):
        models, twin = like if isinstance(like, dict) else {}, copy.copy(value)
        for key, item in value.items():
            twin[key] = restored(str(key), item, models.get(key))
        return twin
    return copy.deepcopy(value)


def copy_all(pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Copy each source into its target, or none if one fails. Call it with Ctrl-C put off."""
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
