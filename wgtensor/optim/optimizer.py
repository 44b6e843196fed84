"""What all optimizers share: parameter groups, state, and the order of a step."""

from __future__ import annotations

import difflib
import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from wgtensor import ops
from wgtensor.autograd import GradientStore, enable_grad, no_grad
from wgtensor.cells.base import assemble
from wgtensor.cells.cell import write_lock
from wgtensor.cells.counts import count_key, new_count, read_count, write_count
from wgtensor.core.export import refuse_export
from wgtensor.core.modes import call_on_level
from wgtensor.core.state import state as thread_state
from wgtensor.dtypes import float64, int64
from wgtensor.errors import error, named_methods, user_code, warn
from wgtensor.interrupts import uninterrupted
from wgtensor.nn import pytorch
from wgtensor.nn.gradients import clear_gradients, gradients_of, listed
from wgtensor.nn.loading import restored, snapshot
from wgtensor.optim.rules import Options, Rule
from wgtensor.optim.updates import ParameterStep, apply_updates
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

    # Options that older states lack. Loading one of those leaves them as they are.
    _newer_options: tuple[str, ...] = ()
    _required_state: tuple[str, ...] = ()  # What a saved state must have for each parameter.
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
        return ops.zeros(parameter.shape, dtype=parameter.dtype.compute)

    def _updates_by_rows(self, group: Group, is_sparse: bool) -> bool:
        """Whether a step on such a gradient leaves its other rows alone. Raise if it is refused."""
        return False

    @staticmethod
    def _rule(options: Options, steps: Any) -> Rule:
        """Return the arithmetic for a parameter that has taken so many steps."""
        raise NotImplementedError("an optimizer must define step()")

    def add_param_group(self, param_group: Group) -> None:
        """Add `{"params": [...], **options}`. Options left out take the optimizer's defaults."""
        refuse_export("it makes an optimizer, or adds a group to one")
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

        counted: dict[Tensor, tuple[State, Any]] = {}
        updates: list[ParameterStep] = []
        with write_lock, uninterrupted(), no_grad():
            gradients = gradients_of(self._parameters(), grads)
            for group in self.param_groups:
                known: dict[object, tuple[Rule, Any]] = {}
                for parameter in group["params"]:
                    if parameter in gradients:
                        grad = gradients[parameter]
                        by_rows = self._updates_by_rows(group, grad.is_sparse)
                        state = self._state_for(group, parameter)
                        if (key := (count_key(state["step"]._cell), parameter._dtype)) not in known:
                            steps = read_count(state["step"]._cell)
                            known[key] = self._rule(group, _count_for(parameter, steps)), steps + 1
                        rule, next_count = known[key]
                        counted[parameter] = state, next_count
                        targets = [parameter, *(state[name] for name in self._moments(group))]
                        updates.append(ParameterStep(rule, grad, targets, by_rows))
            apply_updates(updates)
            for parameter, (state, next_count) in counted.items():
                self.state[parameter] = state
                _count_step(parameter, state["step"], next_count)
                if grads is not None:
                    grads.remove(parameter)
        return result

    def _state_for(self, group: Group, parameter: Tensor) -> State:
        state = self.state.get(parameter, {})
        if missing := [name for name in self._moments(group) if name not in state]:
            # These are lasting state, which a compiled or exported step must not leave pending.
            new = {x: call_on_level(None, self._first_moment, group, parameter) for x in missing}
            state = {"step": 0, **state, **new}
        if parameter._dtype.is_wide:  # It may have been converted since its moments were made.
            for name in self._moments(group):
                state[name] = state[name].to(parameter._dtype)
        if not isinstance(state.get("step"), Tensor):  # A checkpoint and a pickle have a number.
            state["step"] = step_count(state.get("step", 0))
        return state

    def state_dict(self) -> dict[str, Any]:
        """Return the options and the state in PyTorch's layout, with parameters as positions."""
        refuse_export("it saves an optimizer's state")
        positions = {parameter: position for position, parameter in enumerate(self._parameters())}
        states = {
            position: self._saved_state(self.state[parameter])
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

    def _saved_state(self, state: State) -> State:
        is_counted = type(self)._rule is not Optimizer._rule and isinstance(
            state.get("step"), Tensor
        )
        return {**state, "step": read_count(state["step"]._cell)} if is_counted else dict(state)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned, here or in PyTorch. A failure changes nothing."""
        refuse_export("it loads an optimizer's state")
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
        if missing := [name for name in self._required_state if saved.get(name) is None]:
            raise error(ValueError, f"the state of parameter {position} lacks {missing}")
        state: State = restored("state", dict(saved), like={"step": 0})
        if (step := state.get("step")) is not None:
            if not 0 <= step < math.inf:
                raise error(ValueError, f"parameter {position} has the step count {step}")
            state["step"] = step_count(step)
        for name in self._moments(group):
            if state.get(name) is None:
                state.pop(name, None)
                continue
            state[name] = snapshot(name, state[name]).to(owner.dtype.compute)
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


def step_count(steps: float = 0) -> Tensor:
    return assemble(new_count(int(steps)), None, (), int64)


def _count_for(parameter: Tensor, steps: Any) -> Any:
    """A count that is a tensor gives its dtype to the coefficients that follow from it."""
    is_double = isinstance(steps, Tensor) and parameter._dtype.real is float64
    return steps.to(float64) if is_double else steps


def _count_step(parameter: Tensor, count: Tensor, steps: Any) -> None:
    write_count(count._cell, steps)
    if thread_state.base_level is not None and isinstance(steps, int):
        storage, undo = parameter._cell.storage, partial(write_count, count._cell, steps - 1)
        thread_state.base_level.if_lost(storage, undo, storage)


def _require_order(items: object) -> None:
    if isinstance(items, set | frozenset):
        raise error(TypeError, "parameters must come in a fixed order, which a set does not have")


def check_not_negative(group: Group, *names: str) -> None:
    for name in names:
        if not isinstance(value := group[name], numbers.Real):
            raise error(TypeError, f"{name} must be a Python number, not {type(value).__name__}")
        if not float(value) >= 0:
            raise error(ValueError, f"{name} must not be negative, got {value}")
