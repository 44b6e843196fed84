"""One plan for each of `torch.compile`'s forward and backward graphs.

The graph is interpreted once, on tensors that have no data and whose sizes may be symbols. A later
call only describes its inputs, and runs the plan.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import torch

from wgtensor.compiler import fuse
from wgtensor.errors import as_one_call
from wgtensor.gpu.plan import Unplannable
from wgtensor.kernels import launch
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.plans import PlanCache
from wgtensor.primitives.elementwise import cast
from wgtensor.symbols import Symbol
from wgtensor.tensor import Tensor
from wgtensor.torch import dispatch, lowerings, planning, private, tensors
from wgtensor.torch.private import trees

KINDS_OF_CALL = 8  # Dynamo does not tell apart all that a plan does, such as a cell's own layout.

_aten = torch.ops.aten
_NUMBERS = int, float, torch.SymInt, torch.SymFloat, torch.SymBool


class PlannedGraph:
    """A graph that cannot have a plan, as with an op of another library's, is fused op by op."""

    def __init__(self, module: Any) -> None:
        self._nodes = list(module.graph.nodes)
        self._can_plan = all(map(_can_plan, self._nodes))
        inputs = [node for node in self._nodes if node.op == "placeholder"]
        constants = [node for node in self._nodes if node.op == "get_attr"]
        self._inputs = inputs + constants
        self._constants = [operator.attrgetter(node.target)(module) for node in constants]
        targets = {node.args[0] for node in self._nodes if node.target is _aten.copy_.default}
        self._written = [place for place, node in enumerate(inputs) if node in targets]
        self.plans = PlanCache(KINDS_OF_CALL, label="compile")
        # The trace guessed each result's strides. Only inputs are written to, and only at the end,
        # so a copy may stand in for a view wherever the guess was wrong.
        for node in self._nodes:
            if node.target in (_aten.view.default, _aten._unsafe_view.default):
                node.target = _aten.reshape.default
        module.recompile()
        self._by_ops = fuse(module.forward)
        self._by_plan = dispatch.as_kernel(self._run_plan)

    def __call__(self, *args: Any) -> Any:
        if self._can_plan and not private.is_transformed():
            try:
                return as_one_call(functools.partial(self._by_plan, args))
            except Unplannable:
                pass
        return self._by_ops(*args)

    def _run_plan(self, args: Sequence[Any]) -> list[Any]:
        written = [args[place] for place in self._written]
        return planning.call_planned(
            self._interpret, [*args, *self._constants], written, self.plans
        )

    def _interpret(self, *args: Any) -> Sequence[Any]:
        assert launch.state.recording is not None
        launch.state.recording.is_eager = False
        values = dict(zip(self._inputs, args, strict=True))
        try:
            for node in self._nodes:
                given, options = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
                if node.op == "call_function":
                    values[node] = _evaluated(node, given, options)
        except Exception:  # Op by op, it works or gives PyTorch's error.
            raise Unplannable from None
        outputs: Sequence[Any] = given[0]
        return outputs


def _can_plan(node: Any) -> bool:
    """Whether the node has nothing but ATen's ops on the device, or arithmetic on sizes."""
    if node.op == "output":
        return not any(map(_is_changing_view, node.all_input_nodes))
    if "val" not in node.meta and node.op != "call_function":
        return False
    for x in trees.tree_leaves(node.meta.get("val")):
        if isinstance(x, torch.Tensor):
            is_scalar = node.op == "placeholder" and x.device.type == "cpu" and not x.dim()
            if x.layout != torch.strided or not (x.device.type == tensors.NAME or is_scalar):
                return False
    if node.op != "call_function" or node.target is operator.getitem:
        return True
    if private.is_op(node.target):
        # Any other write, such as the `set_` of `x.data = y`, would reach only a stand-in.
        writes = private.schema_of(node.target).is_mutable and node.target != _aten.copy_.default
        return node.target.namespace == "aten" and not writes and not _strides_over_gaps(node)
    return all(isinstance(x.meta.get("val"), _NUMBERS) for x in (node, *node.all_input_nodes))


def _is_changing_view(node: Any) -> bool:
    """Whether it shows an input's elements as other values. A plan would give a copy of them."""
    shown = set()
    while isinstance(x := node.meta.get("val"), torch.Tensor) or isinstance(x, (list, tuple)):
        if isinstance(x, torch.Tensor):
            shown.add((x.dtype, x.is_conj(), x.is_neg()))
        if node.target is not operator.getitem and not getattr(node.target, "is_view", False):
            break
        node = node.args[0]
    return node.op == "placeholder" and len(shown) > 1


def _strides_over_gaps(node: Any) -> bool:
    """PyTorch gives a changed copy of a view the view's place in its storage. A plan packs it."""
    if not node.target.__name__.startswith("as_strided"):
        return False
    base = node.args[0]
    while base.target is operator.getitem or getattr(base.target, "is_view", False):
        base = base.args[0]
    x = base.meta.get("val")
    if base.op != "call_function" or not isinstance(x, torch.Tensor):
        return False
    return private.hint_of(x.untyped_storage().nbytes()) != private.hint_of(x.numel() * x.itemsize)


def _evaluated(node: Any, args: Any, kwargs: Any) -> Any:
    op = node.target
    if not private.is_op(op):
        return op(*args, **kwargs)
    return lowered(op, args, kwargs, node.meta.get("val"))


def lowered(op: Any, args: Any, kwargs: Any, expected: Any) -> Any:
    """An op on wgtensor's tensors. What is `expected` has its results' dtypes and memory orders."""
    name = op.__name__
    if name in lowerings.WITH_NUMBERS:  # Its `alpha` is a keyword there.
        op = dispatch.overload_named(lowerings.WITH_NUMBERS[name])
        args, kwargs = args[:2], {**kwargs, **dict(zip(["alpha"], args[2:]))}
    function: Callable[..., Any] | None = lowerings.VIEWS.get(name) or lowerings.FUNCTIONS.get(name)
    call = dispatch.CALLS.get(op)
    if function is None and call is None:
        return _by_dispatcher(op, args, kwargs)
    args = [_own_option(x) for x in args]
    kwargs = {key: _own_option(x) for key, x in kwargs.items() if key not in dispatch.PLACEMENT}
    if name in lowerings.VIEWS:
        return lowerings.VIEWS[name](*args, **kwargs)
    if function is not None or call.entry.takes_dtype:  # type: ignore[union-attr]
        kwargs["dtype"] = tensors.own_dtype(expected.dtype)
    result = function(*args, **kwargs) if function else call.computed(args, kwargs)  # type: ignore[union-attr]
    if isinstance(result, (tuple, list)):
        return [_as_traced(*pair) for pair in zip(result, expected or repeat(None))]
    return _as_traced(result, expected)


def _own_option(x: Any) -> Any:
    return list(x) if isinstance(x, (list, tuple)) else tensors.own_argument(x)


def _as_traced(result: Any, expected: Any) -> Any:
    """A new tensor with the dtype and the memory order that later nodes were traced with."""
    if not isinstance(result, Tensor):
        return result
    value, order = result._value(), None
    if isinstance(expected, torch.Tensor) and expected.dim() == result.ndim:
        value = cast(value, tensors.own_dtype(expected.dtype))
        shape, strides = (
            tuple(map(private.hint_of, x)) for x in (expected.shape, expected.stride())
        )
        layout = Layout(shape, strides)
        order = None if layout.is_contiguous() else tensors.memory_order(layout)
    return tensors.laid_out(value, order)


def _by_dispatcher(op: Any, args: Any, kwargs: Any) -> Any:
    def theirs(x: Any) -> Any:
        if isinstance(x, Tensor):
            return tensors.as_torch(x)
        return x.pinned() if type(x) is Symbol else x

    args, kwargs = torch.fx.node.map_aggregate((args, kwargs), theirs)
    return trees.tree_map_only(torch.Tensor, tensors.unwrapped, op(*args, **kwargs))
