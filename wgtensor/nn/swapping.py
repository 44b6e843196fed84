"""Per-thread stand-ins for a module's tensors, on which `func.functional_call` is built.

The module itself is never changed, so other threads keep seeing its own tensors.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wgtensor.errors import error, warn
from wgtensor.nn import pytorch
from wgtensor.tensor import Tensor

if TYPE_CHECKING:
    from wgtensor.nn.module import Module

# A module's id and the name of one of its attributes.
Slot = tuple[int, str]


class _Scope(threading.local):
    def __init__(self) -> None:
        self.stand_ins: dict[Slot, Tensor] = {}


scope = _Scope()


@contextmanager
def standing_in(stand_ins: dict[Slot, Tensor]) -> Iterator[None]:
    """Lay `stand_ins` over those already in force in this thread."""
    outer = scope.stand_ins
    scope.stand_ins = {**outer, **stand_ins}
    try:
        yield
    finally:
        scope.stand_ins = outer


def resolve(
    root: Module, tensors: Mapping[str, Tensor], strict: bool, tie_weights: bool
) -> dict[Slot, Tensor]:
    """Find the slots that the dotted names in `tensors` refer to, tied ones included."""
    slots: dict[str, Slot] = {}
    # Names with the same key must get the same stand-in.
    tie_keys: dict[str, object] = {}
    required = []
    for path, module in root.named_modules(remove_duplicate=False):
        for table in (module._parameters, module._buffers, module._plain_tensors):
            for attribute, own in table.items():
                name = f"{path}.{attribute}" if path else attribute
                slots[name] = (id(module), attribute)
                tie_keys[name] = id(own) if tie_weights and own is not None else slots[name]
                if own is not None and table is not module._plain_tensors:
                    required.append(name)

    given: dict[object, str] = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise error(TypeError, f"{name!r} must be a tensor, not {pytorch.type_name(tensor)}")
        if name in slots and tensors[first := given.setdefault(tie_keys[name], name)] is not tensor:
            raise error(ValueError, f"{first!r} and {name!r} are tied but got different tensors")

    if strict:
        missing = [name for name in required if tie_keys[name] not in given]
        unexpected = [name for name in tensors if name not in slots]
        if missing or unexpected:
            raise error(RuntimeError, f"missing keys {missing}, unexpected keys {unexpected}")
    if tensors and not given:
        warn(f"the module has none of the names, such as {next(iter(tensors))!r}")
    return {slots[name]: tensors[given[key]] for name, key in tie_keys.items() if key in given}
