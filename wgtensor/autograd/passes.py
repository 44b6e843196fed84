"""The three ways to run a backward pass: into `.grad`, into a tuple, or into a store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wgtensor.autograd.store import GradientStore
from wgtensor.cells.base import wrap
from wgtensor.cells.gradients import accumulate_grads, as_sequence, run_sweep, tape_and_node
from wgtensor.errors import error, named
from wgtensor.ops import zeros_like
from wgtensor.tensor import Tensor

Tensors = Tensor | Sequence[Tensor]
Gradients = Tensor | Sequence[Tensor | None] | None


def _paired(outputs: Tensors, gradients: Gradients) -> tuple[list[Any], list[Any]]:
    listed = as_sequence(outputs)
    return listed, [None] * len(listed) if gradients is None else as_sequence(gradients)


@named
def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """`Tensor.backward`, for several outputs at once.

    >>> x = wt.ones(1, requires_grad=True)
    >>> wt.autograd.backward([2 * x, 3 * x])
    >>> x.grad.item()
    5.0
    """
    accumulate_grads(*_paired(tensors, grad_tensors), retain_graph, create_graph, inputs)


@named
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of the outputs with respect to the inputs. No `.grad` changes.

    >>> x = wt.tensor(3.0, requires_grad=True)
    >>> (slope,) = wt.autograd.grad(x * x, x, create_graph=True)
    >>> slope.item(), wt.autograd.grad(slope, x)[0].item()
    (6.0, 2.0)
    """
    if materialize_grads and allow_unused is False:
        raise error(ValueError, "materialize_grads=True contradicts allow_unused=False")
    listed = as_sequence(inputs)
    nodes = [tape_and_node(each, "an input")[1] for each in listed]
    required = () if allow_unused or materialize_grads else nodes
    found = run_sweep(
        *_paired(outputs, grad_outputs), set(nodes), retain_graph, create_graph, required
    )
    return tuple(
        wrap(found[node]) if node in found else zeros_like(each) if materialize_grads else None
        for node, each in zip(nodes, listed, strict=True)
    )


@named
def gradients(
    loss: Tensors,
    gradient: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> GradientStore:
    """The leaves' gradients in a store, bit for bit those of a first `backward()`.

    >>> x = wt.tensor([1.0, 2.0], requires_grad=True)
    >>> wt.autograd.gradients((x * x).sum())[x].tolist(), x.grad
    ([2.0, 4.0], None)
    """
    store = GradientStore()
    found = run_sweep(*_paired(loss, gradient), None, retain_graph, create_graph)
    for node in sorted(found, key=lambda node: node.serial):
        if not node.parents and node.owner and (leaf := node.owner()) is not None:
            store.replace(leaf, wrap(found[node]))
    return store
