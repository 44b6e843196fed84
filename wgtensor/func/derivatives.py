"""Derivatives of functions, as in `torch.func`. Each call records on a tape of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.cells.gradients import checked_seed
from wgtensor.core.state import entered
from wgtensor.core.value import Spec
from wgtensor.dtypes import float32
from wgtensor.errors import error, keeping_name, named, user_code
from wgtensor.func.mapping import transformed, vmap
from wgtensor.kernels.array import constant
from wgtensor.ops.arguments import as_float
from wgtensor.primitives.views import zeros
from wgtensor.tensor import Tensor
from wgtensor.transforms.sweep import as_backward_pass, sweep
from wgtensor.transforms.tape import Node, Tape, Tracked
from wgtensor.trees import flatten, map_leaves, per_leaf, unflatten

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def _tensors(leaves: Sequence[Any], role: str, floats: bool) -> None:
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise error(TypeError, f"{role} must be tensors, not {type(leaf).__name__}")
        if floats and not leaf.dtype.is_inexact:
            raise error(TypeError, f"{role} must be floats, not {leaf.dtype.name}")


def _require_real(tree: Any, role: str) -> None:
    """One complex number cannot state the derivative of a function that is not analytic."""
    for leaf in flatten(tree)[0]:
        if leaf.dtype.is_complex:
            raise error(RuntimeError, f"{role} must be real, not complex; use view_as_real")


def _record(func: Function, primals: tuple[Any, ...], has_aux: bool) -> tuple[Any, Function, Any]:
    """The function's output, a function from its cotangents to the primals', and the aux."""
    leaves, structure = flatten(primals)
    _tensors(leaves, "the arguments to differentiate", floats=True)
    tape, sources = Tape(), [Node() for _ in leaves]
    blanks = [zeros(leaf) for leaf in leaves]
    with entered(tape):
        tracked = [
            wrap(Tracked(tape, x._value(), node)) for x, node in zip(leaves, sources, strict=True)
        ]
        output, aux = func(*unflatten(structure, tracked)), None
        if has_aux:
            if not isinstance(output, tuple) or len(output) != 2:
                raise error(
                    RuntimeError, "with has_aux=True, the function must return (output, aux)"
                )
            output, aux = output
        results, shape = flatten(output)
        _tensors(results, "the function's outputs", floats=False)
        values, nodes = (
            zip(*[tape.unwrap(x._value()) for x in results], strict=True) if results else ((), ())
        )
        aux_leaves, aux_shape = flatten(aux)
        aux_values = [
            tape.unwrap(x._value())[0] if isinstance(x, Tensor) else None for x in aux_leaves
        ]
    specs = [Spec(x.shape, x.dtype if x.dtype.is_inexact else float32) for x in values]

    def vjp(cotangents: Any, retain_graph: bool = True) -> tuple[Any, ...]:
        given = per_leaf(cotangents, shape, "the cotangents")
        checked = [checked_seed(*pair) for pair in zip(given, specs, strict=True)]
        seeds = [(node, g) for node, g in zip(nodes, checked, strict=True) if node is not None]
        found = as_backward_pass(values, lambda: sweep(seeds, set(sources), retain_graph))
        grads = [wrap(found.get(node, blank)) for node, blank in zip(sources, blanks, strict=True)]
        return tuple(unflatten(structure, grads))

    aux = unflatten(
        aux_shape, [wrap(v) if v else x for x, v in zip(aux_leaves, aux_values, strict=True)]
    )
    return unflatten(shape, [wrap(value) for value in values]), vjp, aux


@named
def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function that takes the output's cotangents to the primals'.

    >>> y, pull = wt.func.vjp(wt.square, wt.tensor([1.0, 2.0]))
    >>> pull(wt.tensor([1.0, 10.0]))[0].tolist()
    [2.0, 40.0]
    """
    output, pull, aux = _record(user_code(func), primals, has_aux)
    pull = named(pull)
    return (output, pull, aux) if has_aux else (output, pull)


def _linearize(
    func: Function, primals: tuple[Any, ...], has_aux: bool
) -> tuple[Any, Function, Any]:
    """Like `_record`, but forwards. The pullback is linear, so its own pullback pushes forward."""
    output, pull, aux = _record(func, primals, has_aux)
    origin = map_leaves(lambda leaf: wrap(as_float(wrap(zeros(leaf)))), output)
    _, push, _ = _record(pull, (origin,), has_aux=False)
    return output, lambda tangents: push(tangents)[0], aux


@named
def jvp(
    func: Function, primals: tuple[Any, ...], tangents: tuple[Any, ...], *, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction of the tangents.

    >>> wt.func.jvp(wt.square, (wt.tensor([1.0, 2.0]),), (wt.tensor([1.0, 10.0]),))[1].tolist()
    [2.0, 40.0]
    """
    if not isinstance(primals, tuple) or not isinstance(tangents, tuple):
        raise error(TypeError, "the primals and the tangents must both be tuples")
    output, push, aux = _linearize(user_code(func), primals, has_aux)
    return (output, push(tangents), aux) if has_aux else (output, push(tangents))


def _partial(
    func: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Function, Any]:
    """`func` as a function of one argument, made of those that `argnums` picks; and that one."""
    numbers = (argnums,) if isinstance(argnums, int) else tuple(argnums)
    if not numbers or any(not -len(args) <= number < len(args) for number in numbers):
        raise error(ValueError, f"argnums={argnums} does not suit {len(args)} positional arguments")
    places = [number % len(args) for number in numbers]
    if len(set(places)) < len(places):
        raise error(ValueError, f"argnums={argnums} names an argument twice")

    def _of_picked(picked: Any) -> Any:
        changed = dict(zip(places, (picked,) if isinstance(argnums, int) else picked, strict=True))
        return func(*[changed.get(place, arg) for place, arg in enumerate(args)], **kwargs)

    picked = args[argnums] if isinstance(argnums, int) else tuple(args[n] for n in places)
    return user_code(_of_picked), picked


def _grad_and_value(
    func: Function, argnums: Argnums, has_aux: bool, args: Any, kwargs: Any
) -> tuple[Any, Any, Any]:
    of_picked, picked = _partial(func, argnums, args, kwargs)
    output, pull, aux = _record(of_picked, (picked,), has_aux)
    if not isinstance(output, Tensor) or output.shape:
        found = f"shape {output.shape}" if isinstance(output, Tensor) else type(output).__name__
        raise error(RuntimeError, f"the function must return a 0-d tensor, not {found}")
    _require_real(output, "the output")
    return pull(wrap(constant(1, float32)), retain_graph=False)[0], output, aux


@named
def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of `func`, whose output is 0-d.

    >>> wt.func.grad(wt.prod)(wt.tensor([0.0, 3.0, 5.0])).tolist()
    [15.0, 0.0, 0.0]
    """

    def gradient(*args: Any, **kwargs: Any) -> Any:
        grads, _, aux = _grad_and_value(func, argnums, has_aux, args, kwargs)
        return (grads, aux) if has_aux else grads

    return transformed("grad", func, gradient)


@named
def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but the function gives `(gradient, value)`.

    >>> [x.item() for x in wt.func.grad_and_value(wt.square)(wt.tensor(3.0))]
    [6.0, 9.0]
    """

    def both(*args: Any, **kwargs: Any) -> Any:
        grads, value, aux = _grad_and_value(func, argnums, has_aux, args, kwargs)
        return grads, (value, aux) if has_aux else value

    return transformed("grad_and_value", func, both)


def _blocks(linear: Function, domain: Any, chunk_size: int | None) -> list[list[Tensor]]:
    """A linear map's matrix. Block [i][j] has the shape of input leaf i, then of output leaf j."""
    leaves, structure = flatten(domain)
    sizes = [leaf.numel() for leaf in leaves]
    starts = list(accumulate(sizes, initial=0))

    def _image(number: Tensor) -> Any:
        units = [
            (ops.arange(start, start + leaf.numel()) == number).float().reshape(leaf.shape)
            for leaf, start in zip(leaves, starts, strict=False)
        ]
        return flatten(linear(unflatten(structure, units)))[0]

    images = vmap(keeping_name(_image), chunk_size=chunk_size)(ops.arange(starts[-1]))
    return [
        [
            image.narrow(0, start, leaf.numel()).reshape(leaf.shape + image.shape[1:])
            for image in images
        ]
        for leaf, start in zip(leaves, starts, strict=False)
    ]


def _nested(blocks: Sequence[Sequence[Tensor]], output: Any, picked: Any) -> Any:
    inner = flatten(picked)[1]
    return unflatten(flatten(output)[1], [unflatten(inner, row) for row in blocks])


@named
def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """The function that gives the Jacobian, a row for each output element.

    >>> wt.func.jacrev(lambda x: x[[1, 1]] * 2)(wt.zeros(2)).tolist()
    [[0.0, 2.0], [0.0, 2.0]]
    """
    return _by_rows("jacrev", func, argnums, has_aux, chunk_size)


def _by_rows(
    name: str,
    func: Function,
    argnums: Argnums,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Function:
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_picked, picked = _partial(func, argnums, args, kwargs)
        output, pull, aux = _record(of_picked, (picked,), has_aux)
        _require_real((picked, output), "the inputs and outputs")
        result = _nested(_blocks(pull, output, chunk_size), output, picked)
        return (result, aux) if has_aux else result

    return transformed(name, func, jacobian)


@named
def jacfwd(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `jacrev`, but by columns, which is cheaper when there are fewer inputs than outputs.

    >>> wt.func.jacfwd(lambda x: x[[1, 1]] * 2)(wt.zeros(2)).tolist()
    [[0.0, 2.0], [0.0, 2.0]]
    """

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_picked, picked = _partial(func, argnums, args, kwargs)
        output, push, aux = _linearize(of_picked, (picked,), has_aux)
        _require_real((picked, output), "the inputs and outputs")
        columns = [
            [block.permute((*range(leaf.ndim, block.ndim), *range(leaf.ndim))) for block in row]
            for row, leaf in zip(_blocks(push, (picked,), None), flatten(picked)[0], strict=True)
        ]
        result = _nested(list(zip(*columns, strict=True)), output, picked)
        return (result, aux) if has_aux else result

    return transformed("jacfwd", func, jacobian)


@named
def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the second derivatives.

    >>> wt.func.hessian(wt.prod)(wt.tensor([0.0, 3.0, 5.0])).tolist()
    [[0.0, 5.0, 3.0], [5.0, 0.0, 0.0], [3.0, 0.0, 0.0]]
    """
    return _by_rows("hessian", _by_rows("hessian", func, argnums), argnums)


@named
def functional_call(
    module: Any,
    parameter_and_buffer_dicts: dict[str, Tensor] | Sequence[dict[str, Tensor]],
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in place of its parameters and buffers.

    >>> layer = wt.nn.Linear(2, 1, bias=False)
    >>> wt.func.functional_call(layer, {"weight": wt.ones(1, 2)}, wt.ones(2)).tolist()
    [2.0]
    """
    given = parameter_and_buffer_dicts
    tensors: dict[str, Tensor] = {}
    for mapping in [given] if isinstance(given, dict) else given:
        if twice := sorted(tensors.keys() & mapping.keys()):
            raise error(ValueError, f"{twice} are in more than one of the dicts")
        tensors |= mapping
    with module.swapped(tensors, strict=strict, tie_weights=tie_weights):
        return user_code(module)(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
