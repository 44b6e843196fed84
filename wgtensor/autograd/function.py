"""`Function`: an op whose gradient the user writes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.cells.base import wrap
from wgtensor.cells.gradients import checked_gradient
from wgtensor.core.modes import call_in_grad_mode
from wgtensor.core.state import is_grad_enabled
from wgtensor.core.value import Spec, Value
from wgtensor.errors import error, named, user_code
from wgtensor.tensor import Tensor
from wgtensor.transforms.custom import Revive, attach
from wgtensor.transforms.history import detached


class FunctionCtx:
    """What `forward` hands to `backward`. It takes any other attribute too."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._saved: list[tuple[Tensor | None, Value | None]] = []
        self._constant: list[Tensor] = []
        self._dirty: list[Tensor] = []
        self._materialize = True

    @named
    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep these as they are now, whatever is written to them later."""
        for each in tensors:
            if each is not None and not isinstance(each, Tensor):
                raise error(TypeError, f"can only save tensors and None, not {type(each).__name__}")
        self._saved = [(x, None if x is None else x._value()) for x in tensors]

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._constant += outputs

    def mark_dirty(self, *inputs: Tensor) -> None:
        """Say that `forward` wrote to these inputs, and returns them."""
        self._dirty += inputs

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None, not zeros, for an output that has no gradient."""
        self._materialize = value


class Function:
    """Subclass it with static `forward` and `backward`, as in PyTorch, and call `apply`.

    It works under every transform without more rules, if both are written with tensor ops or
    `wt.kernel`. Derivatives beyond the first, and `jvp`, differentiate `backward`.

    >>> class Reversed(wt.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         return x.clone()
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         return -grad
    >>> x = wt.ones(2, requires_grad=True)
    >>> Reversed.apply(x).sum().backward()
    >>> x.grad.tolist()
    [-1.0, -1.0]
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function needs a static forward")

    @staticmethod
    def backward(*args: Any) -> Any:
        raise NotImplementedError("a Function needs a static backward")

    @classmethod
    @named
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        places = [place for place, arg in enumerate(args) if isinstance(arg, Tensor)]
        inputs = [args[place]._value() for place in places]
        recording = is_grad_enabled()
        ctx = FunctionCtx(
            tuple(recording and isinstance(x, Tensor) and x.requires_grad for x in args)
        )
        if hasattr(cls, "setup_context"):
            returned = call_in_grad_mode(False, user_code(cls.forward), *args, **kwargs)
            call_in_grad_mode(False, user_code(cls.setup_context), ctx, args, returned)
        else:
            returned = call_in_grad_mode(False, user_code(cls.forward), ctx, *args, **kwargs)
        results = list(returned) if isinstance(returned, tuple) else [returned]
        slots = [slot for slot, result in enumerate(results) if isinstance(result, Tensor)]
        outputs = [detached(results[slot]._value()) for slot in slots]
        constant = [_position(results[slot], ctx._constant) is not None for slot in slots]
        tensors = [results[slot] for slot in slots]
        saved = [(value, _position(tensor, tensors)) for tensor, value in ctx._saved]
        rule = _Rule(cls, ctx, places, slots, len(results), saved, ctx._materialize)
        for slot, value in zip(
            slots, attach(cls.__name__, inputs, outputs, constant, rule), strict=True
        ):
            if _position(results[slot], ctx._dirty) is None:
                results[slot] = wrap(value)
            else:
                results[slot]._assign(value)
        ctx._saved, ctx._constant, ctx._dirty = [], [], []
        return tuple(results) if isinstance(returned, tuple) else results[0]


def _position(tensor: object, among: Sequence[object]) -> int | None:
    return next((place for place, each in enumerate(among) if each is tensor), None)


@dataclass
class _Rule:
    """Calls the user's `backward` on values."""

    function: type[Function]
    ctx: FunctionCtx
    places: list[int]  # Of the tensors among the arguments.
    slots: list[int]  # Of the tensors among the results, of which there are `count`.
    count: int
    saved: list[tuple[Value | None, int | None]]  # Each with its number, if it is an output.
    materialize: bool

    def __call__(
        self, grads: Sequence[Value | None], inputs: Sequence[Spec], revive: Revive
    ) -> list[Value | None]:
        ctx = copy.copy(self.ctx)
        for name, attribute in vars(ctx).items():
            if isinstance(attribute, Tensor):
                setattr(ctx, name, wrap(revive(attribute._value(), None)))
        ctx.saved_tensors = tuple(
            value and wrap(revive(value, output)) for value, output in self.saved
        )
        given: list[Tensor | None] = [None] * self.count
        for slot, g in zip(self.slots, grads, strict=True):
            given[slot] = None if g is None else wrap(g)
        returned = user_code(self.function.backward)(ctx, *given)
        returned = returned if isinstance(returned, (tuple, list)) else (returned,)
        expected, name = len(ctx.needs_input_grad), self.function.__name__
        if len(returned) < expected or any(extra is not None for extra in returned[expected:]):
            raise error(
                RuntimeError,
                f"{name}.backward gave {len(returned)} gradients for {expected} inputs",
            )
        return [
            None if returned[place] is None else _fitted(returned[place], spec, name)
            for place, spec in zip(self.places, inputs, strict=True)
        ]


def _fitted(gradient: Any, like: Spec, name: str) -> Value:
    """As in PyTorch, the gradient of an input that was broadcast is summed back to its shape."""
    shape = like.shape
    if isinstance(gradient, Tensor) and (extra := gradient.ndim - len(shape)) >= 0:
        pairs = list(enumerate(zip((1,) * extra + shape, gradient.shape, strict=True)))
        if gradient.shape != shape and all(own in (1, given) for _, (own, given) in pairs):
            gradient = gradient.sum([axis for axis, (own, _) in pairs if own == 1]).reshape(shape)
    return checked_gradient(gradient, like, f"the gradient from {name}.backward")
