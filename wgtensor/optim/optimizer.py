"""What all optimizers share: parameter groups, state, and the order of a step."""

from __future__ import annotations

import difflib
import functools
import math
import numbers
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from wgtensor import compiler, ops
from wgtensor.autograd import GradientStore, enable_grad, no_grad
from wgtensor.cells.cell import write_lock
from wgtensor.core.late import host_effect, refuse_capture
from wgtensor.errors import error, named_methods, user_code, warn
from wgtensor.interrupts import uninterrupted
from wgtensor.nn import pytorch
from wgtensor.nn.gradients import clear_gradients, gradients_of, listed
from wgtensor.nn.loading import restored, snapshot
from wgtensor.optim.updates import ParameterStep, Rule, apply_updates
from wgtensor.tensor import Tensor

Group = dict[str, Any]
State = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group]


@named_methods
class Optimizer:
    """The base class of optimizers. A subclass of your own may simply override `step`.

    >>> w, b = wt.nn.Parameter(wt.ones(1)), wt.nn.Parameter(wt.ones(1))
    >>> optimizer = wt.optim.SGD([{"params": [w]}, {"params": [b], "lr": 0.5}], lr=0.25)
    >>> optimizer.step(grads=wt.autograd.gradients((w + b).sum()))
    >>> w.item(), b.item()
    (0.75, 0.5)
    """

    _watched_as = "optimizer"  # See compiler/watch.py.
    # Options that older states lack. Loading one of those leaves them as they are.
    _newer_options: tuple[str, ...] = ()
    # Whether the rates come from `load_state_dict`, and no schedule has changed them since.
    _rates_are_loaded = False

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise error(TypeError, "params must be an iterable of tensors or dicts, not a tensor")
        self._check(defaults)
        self.defaults = defaults
        self.state: dict[Tensor, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        _require_order(params)
        entries: list[Any] = list(params)
        if not entries:
            raise error(ValueError, "there are no parameters to optimize")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def _check(self, group: Group) -> None:
        """Raise if the options of a group are invalid."""

    def _moments(self, group: Group) -> tuple[str, ...]:
        """Name the state tensors, each shaped like its parameter, that a group's options need."""
        return ()

    def _first_moment(self, group: Group, parameter: Tensor) -> Tensor:
        return ops.zeros(parameter.shape)

    def _updates_by_rows(self, group: Group, is_sparse: bool) -> bool:
        """Whether a step on such a gradient leaves its other rows alone. Raise if it is refused."""
        return False

    def _rule(self, group: Group) -> Rule:
        """Return the elementwise function of a step, the same object for the same options."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def _coefficients(self, group: Group, step: int) -> tuple[float, ...]:
        """Return the rule's numbers for a parameter that has taken so many steps.

        Use only operators on `step`, since `export` passes a symbol to get the formulas.
        """
        raise NotImplementedError

    def add_param_group(self, param_group: Group) -> None:
        """Add `{"params": [...], **options}`. Options left out take the optimizer's defaults."""
        refuse_capture("it makes an optimizer, or adds a group to one")
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise error(TypeError, "a parameter group must be a dict with the key 'params'")
        _require_order(param_group["params"])
        params = listed(param_group["params"])
        seen = set(self._parameters())
        for parameter in params:
            if not isinstance(parameter, Tensor):
                found = pytorch.type_name(parameter)
                raise error(TypeError, f"can only optimize tensors, not {found}")
            if not parameter.is_leaf:
                raise error(ValueError, "can only optimize leaf tensors; detach() makes one")
            if parameter in seen:
                shape = tuple(parameter.shape)
                raise error(ValueError, f"a parameter of shape {shape} is listed more than once")
            seen.add(parameter)
        group = {**self.defaults, **param_group, "params": params}
        self._check(group)
        self._warn_of_misspellings(param_group)
        self.param_groups.append(group)

    def _warn_of_misspellings(self, group: Group) -> None:
        """A group may carry any key, such as a name, so only near misses are suspect."""
        unset = [name for name in self.defaults if name not in group]
        for key in group:
            if key not in self.defaults:
                spelling = "lr" if key == "learning_rate" else str(key).lower()
                for option in difflib.get_close_matches(spelling, unset, n=1, cutoff=0.85):
                    warn(f"a group's {key!r} is not an option; did you mean {option!r}?")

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
        and its result is returned. A step that raises changes nothing, and one that Ctrl-C
        interrupts is taken wholly or not at all.
        """
        if closure is not None and not callable(closure):
            raise error(TypeError, "closure must be callable; pass a GradientStore as grads=")
        result = None if closure is None else enable_grad()(user_code(closure))()

        states: dict[Tensor, State] = {}
        updates: list[ParameterStep] = []
        with write_lock, uninterrupted(), no_grad():
            gradients = gradients_of(self._parameters(), grads)
            for group in self.param_groups:
                names = compiler.guard(functools.partial(self._moments, group))
                for parameter in group["params"]:
                    if parameter in gradients:
                        grad = gradients[parameter]
                        by_rows = self._updates_by_rows(group, grad.is_sparse)
                        state = states[parameter] = self._state_for(group, parameter, names)
                        read = Coefficients(self, group, state)
                        targets = [parameter, *(state[name] for name in names)]
                        updates.append(
                            ParameterStep(self._rule(group), read, grad, targets, by_rows)
                        )
            apply_updates(updates)
            self._commit(states, grads)
        return result

    def _commit(self, states: dict[Tensor, State], grads: GradientStore | None) -> None:
        with compiler.outside():
            self.state.update(states)
        self._watch()
        counted = list(states.values())
        host_effect(StepCount(counted), [(each, "step") for each in counted])
        if grads is not None:
            for parameter in states:
                grads.remove(parameter)

    def _state_for(self, group: Group, parameter: Tensor, names: tuple[str, ...]) -> State:
        state = self.state.get(parameter, {})
        if missing := [name for name in names if name not in state]:
            with compiler.outside():
                state = {
                    "step": 0,
                    **state,
                    **{name: self._first_moment(group, parameter) for name in missing},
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
        states = [state for state in self.state.values() if isinstance(state, dict)]
        moments = [v for state in states for v in state.values() if isinstance(v, Tensor)]
        return [*self.param_groups, *self._parameters(), *states, *moments]

    def state_dict(self) -> dict[str, Any]:
        """Return the options and the state in PyTorch's layout, with parameters as positions."""
        refuse_capture("it saves an optimizer's state")
        positions = {parameter: position for position, parameter in enumerate(self._parameters())}
        states = {
            position: dict(self.state[parameter])
            for parameter, position in positions.items()
            if self.state.get(parameter)
        }
        # A subclass may keep state that belongs to no parameter, under a name.
        named = {key: value for key, value in self.state.items() if isinstance(key, str)}
        return {
            "state": {**states, **named},
            "param_groups": [
                {**group, "params": [positions[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned, here or in PyTorch. A failure changes nothing."""
        refuse_capture("it loads an optimizer's state")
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
        states: dict[Any, Any] = defaultdict(dict)
        unclaimed = dict(state_dict["state"])
        for own, saved in zip(self.param_groups, saved_groups, strict=True):
            groups.append(group := self._restored_group(own, saved))
            self._check(group)
            for position, parameter in zip(saved["params"], own["params"], strict=True):
                if state := unclaimed.pop(position, None):
                    states[parameter] = self._restored_state(group, state, position, parameter)
        for key, value in unclaimed.items():
            # JSON turns positions into strings, and such a state must not load as an empty one.
            if not isinstance(key, str) or key.isdigit():
                raise error(ValueError, f"the state's entry {key!r} is for none of its parameters")
            states[key] = restored(key, value)
        with write_lock, uninterrupted():
            self.param_groups, self.state, self._rates_are_loaded = groups, states, True

    def _restored_group(self, own: Group, saved: Group) -> Group:
        if missing := sorted(set(self.defaults) - set(saved) - set(self._newer_options)):
            raise error(ValueError, f"the state lacks {type(self).__name__}'s {missing}")
        # The rate that a schedule starts from belongs to the run, so it is never kept.
        kept = {name: value for name, value in own.items() if name != "initial_lr"}
        options = restored("group", dict(saved), like={"initial_lr": own.get("lr"), **own})
        return {**kept, **options, "params": own["params"]}

    def _restored_state(self, group: Group, saved: State, position: int, owner: Tensor) -> State:
        if type(self)._rule is Optimizer._rule:
            # The subclass has a `step` of its own, so only it knows what its state means.
            own: State = restored("state", dict(saved))
            return own
        # PyTorch keeps the count in a tensor. Here it stays on the host, so that no step reads it.
        state: State = restored("state", dict(saved), like={"step": 0})
        if (step := state.get("step")) is not None:
            if not 0 <= step < math.inf:
                raise error(ValueError, f"parameter {position} has the step count {step}")
            state["step"] = int(step)
        for name in self._moments(group):
            if state.get(name) is None:
                state.pop(name, None)
                continue
            state[name] = snapshot(name, state[name]).float()
            if state[name].shape != owner.shape:
                shapes = f"{tuple(state[name].shape)}, not {tuple(owner.shape)}"
                raise error(ValueError, f"{name} of parameter {position} has shape {shapes}")
        return state

    def __repr__(self) -> str:
        lines = [
            f"  {len(group['params'])} parameters: "
            + ", ".join(f"{key}={value!r}" for key, value in group.items() if key != "params")
            for group in self.param_groups
        ]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])


@dataclass(slots=True)
class Coefficients:
    """Gives the rule's numbers for a parameter's next step."""

    optimizer: Optimizer
    group: Group
    state: State

    def __call__(self) -> tuple[float, ...]:
        return self.optimizer._coefficients(self.group, self.state.get("step", 0))


@dataclass(slots=True)
class StepCount:
    states: list[State]

    def __call__(self) -> None:
        for state in self.states:
            state["step"] = state.get("step", 0) + 1


def _require_order(items: object) -> None:
    if isinstance(items, set | frozenset):
        raise error(TypeError, "parameters must come in a fixed order, which a set does not have")


def require_entries(saved: State, position: int, *names: str) -> None:
    if missing := [name for name in names if saved.get(name) is None]:
        raise error(ValueError, f"the state of parameter {position} lacks {missing}")


def check_not_negative(group: Group, *names: str) -> None:
    for name in names:
        if not isinstance(value := group[name], numbers.Real):
            raise error(TypeError, f"{name} must be a Python number, not {type(value).__name__}")
        if not float(value) >= 0:
            raise error(ValueError, f"{name} must not be negative, got {value}")
