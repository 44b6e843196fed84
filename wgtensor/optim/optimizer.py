"""What all optimizers share: parameter groups, state, and the order of a step."""

from __future__ import annotations

import copy
import functools
import numbers
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from wgtensor import compiler, ops
from wgtensor.autograd import GradientStore, enable_grad, no_grad
from wgtensor.errors import error
from wgtensor.nn.utils import clear_gradients, gradients_of
from wgtensor.tensor import Tensor

Group = dict[str, Any]
State = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group]


class Optimizer:
    """The base class of optimizers. A subclass of your own may simply override `step`.

    >>> w, b = wt.nn.Parameter(wt.ones(1)), wt.nn.Parameter(wt.ones(1))
    >>> optimizer = wt.optim.SGD([{"params": [w]}, {"params": [b], "lr": 0.5}], lr=0.25)
    >>> optimizer.step(grads=wt.autograd.gradients((w + b).sum()))
    >>> w.item(), b.item()
    (0.75, 0.5)
    """

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise error(TypeError, "params must be an iterable of tensors or dicts, not a tensor")
        self._check(defaults)
        self.defaults = defaults
        self.state: dict[Tensor, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        entries: list[Any] = _ordered(params)
        if not entries:
            raise error(ValueError, "there are no parameters to optimize")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def _check(self, group: Group) -> None:
        """Raise if the options of a group are invalid."""

    def _moments(self, group: Group) -> tuple[str, ...]:
        """Name the state tensors, each shaped like its parameter, that a group's options need."""
        return ()

    def _update(self, group: Group, state: State, parameter: Tensor, grad: Tensor) -> list[Tensor]:
        """Return the next values of the parameter and of its moments, changing nothing."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def add_param_group(self, param_group: Group) -> None:
        """Add `{"params": [...], **options}`. Options left out take the optimizer's defaults."""
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise error(TypeError, "a parameter group must be a dict with the key 'params'")
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else _ordered(given)
        seen = set(self._parameters())
        for parameter in params:
            if not isinstance(parameter, Tensor):
                raise error(TypeError, f"can only optimize tensors, not {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise error(ValueError, "can only optimize leaf tensors; detach() makes one")
            if parameter in seen:
                shape = tuple(parameter.shape)
                raise error(ValueError, f"a parameter of shape {shape} is listed more than once")
            seen.add(parameter)
        group = {**self.defaults, **param_group, "params": params}
        self._check(group)
        self.param_groups.append(group)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear every parameter's `.grad`."""
        clear_gradients(self._parameters(), set_to_none)

    def step(
        self, closure: Callable[[], Any] | None = None, *, grads: GradientStore | None = None
    ) -> Any:
        """Update each parameter that has a gradient, in `.grad` or else in `grads`.

        This optimizer's entries, and no others, are removed from `grads`. A `closure` runs first,
        and its result is returned. A step that raises changes nothing.
        """
        if closure is not None and not callable(closure):
            raise error(TypeError, "closure must be callable; pass a GradientStore as grads=")
        with enable_grad():
            result = None if closure is None else closure()
        gradients = gradients_of(self._parameters(), grads)

        states: dict[Tensor, State] = {}
        writes: list[tuple[Tensor, Tensor]] = []
        with no_grad():
            for group in self.param_groups:
                names = compiler.guard(functools.partial(self._moments, group))
                for parameter in group["params"]:
                    if parameter in gradients:
                        state = states[parameter] = self._state_for(parameter, names)
                        values = self._update(group, state, parameter, gradients[parameter])
                        targets = [parameter, *(state[name] for name in names)]
                        writes += zip(targets, values, strict=True)
            # Every allocation that can fail is behind us: these copies only share buffers.
            for target, value in writes:
                target.copy_(value)

        self.state.update(states)
        self._watch()
        compiler.scalars(functools.partial(_count_step, list(states.values())), 0)
        if grads is not None:
            for parameter in gradients:
                grads.remove(parameter)
        return result

    def _state_for(self, parameter: Tensor, names: tuple[str, ...]) -> State:
        state = self.state.get(parameter, {})
        if missing := [name for name in names if name not in state]:
            with compiler.outside():
                state = {
                    "step": 0,
                    **state,
                    **{name: ops.zeros(parameter.shape) for name in missing},
                }
        return state

    def _watch(self) -> None:
        """Make the step being compiled, if any, capture again once an object in use is replaced."""
        in_use = self._objects()

        def unchanged() -> bool:
            now = self._objects()
            return len(now) == len(in_use) and all(map(operator.is_, now, in_use))

        compiler.guard(unchanged)

    def _objects(self) -> list[object]:
        states = list(self.state.values())
        moments = [v for state in states for v in state.values() if isinstance(v, Tensor)]
        return [*self.param_groups, *self._parameters(), *states, *moments]

    def state_dict(self) -> dict[str, Any]:
        """Return the options and the state in PyTorch's layout, with parameters as positions."""
        positions = {parameter: position for position, parameter in enumerate(self._parameters())}
        return {
            "state": {
                position: dict(self.state[parameter])
                for parameter, position in positions.items()
                if self.state.get(parameter)
            },
            "param_groups": [
                {**group, "params": [positions[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned. A failure changes nothing."""
        if not isinstance(state_dict, Mapping) or {"state", "param_groups"} - set(state_dict):
            raise error(ValueError, "expected a dict with the keys 'state' and 'param_groups'")
        saved_groups = state_dict["param_groups"]
        sizes, saved_sizes = (
            [len(group["params"]) for group in groups]
            for groups in (self.param_groups, saved_groups)
        )
        if sizes != saved_sizes:
            found = f"the state has groups of {saved_sizes} parameters"
            raise error(ValueError, f"{found}, but the optimizer has groups of {sizes}")

        groups = []
        states: dict[Tensor, State] = defaultdict(dict)
        for own, saved in zip(self.param_groups, saved_groups, strict=True):
            if missing := sorted(set(self.defaults) - set(saved)):
                raise error(ValueError, f"the state lacks {type(self).__name__}'s {missing}")
            group = {**copy.deepcopy(dict(saved)), "params": own["params"]}
            self._check(group)
            groups.append(group)
            for position, parameter in zip(saved["params"], own["params"], strict=True):
                if position in state_dict["state"]:
                    state = states[parameter] = self._restored(state_dict["state"][position])
                    for name in self._moments(group):
                        if name in state and state[name].shape != parameter.shape:
                            found = f"{name} of parameter {position} has shape"
                            shapes = f"{tuple(state[name].shape)}, not {tuple(parameter.shape)}"
                            raise error(ValueError, f"{found} {shapes}")
        self.param_groups, self.state = groups, states

    def _restored(self, saved: State) -> State:
        state = {
            name: value.detach().clone() if isinstance(value, Tensor) else copy.deepcopy(value)
            for name, value in saved.items()
            if value is not None
        }
        # PyTorch keeps the count in a tensor. Here it stays on the host, so that no step reads it.
        if "step" in state:
            state["step"] = int(state["step"])
        return state

    def __repr__(self) -> str:
        lines = [
            f"  {len(group['params'])} parameters: "
            + ", ".join(f"{key}={value!r}" for key, value in group.items() if key != "params")
            for group in self.param_groups
        ]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])


def _count_step(states: list[State]) -> tuple[()]:
    for state in states:
        state["step"] = state.get("step", 0) + 1
    return ()


def _ordered(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, set | frozenset):
        raise error(TypeError, "parameters must come in a fixed order, which a set does not have")
    return list(items)


def check_not_negative(group: Group, *names: str) -> None:
    for name in names:
        if not isinstance(value := group[name], numbers.Real):
            raise error(TypeError, f"{name} must be a Python number, not {type(value).__name__}")
        if not float(value) >= 0:
            raise error(ValueError, f"{name} must not be negative, got {value}")
