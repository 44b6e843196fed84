"""Einstein summation, as a chain of batched matrix products."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.dtypes import bool_
from wgtensor.errors import error
from wgtensor.ops.arguments import promoted
from wgtensor.ops.declaration import op
from wgtensor.ops.factories.creation import as_tensor

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    tensor: Tensor
    # One per dim. Dims under an ellipsis get the digits, counted from the right.
    labels: str


@op()
def einsum(*args: Any) -> Tensor:
    """Sum products of the operands as an equation such as `"bij,bjk->bik"` describes.

    Ellipses, repeated labels, an implicit output and the sublist form are all accepted.
    Of three or more operands, the pair with the smallest product is contracted first.

    >>> x = wt.tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> wt.einsum("ij,j->i", x, wt.ones(2)).tolist()
    [3.0, 7.0]
    >>> wt.einsum("ii", x).item()
    5.0
    """
    equation, operands = _equation_and_operands(args)
    terms, output = _parse(equation, [as_tensor(operand) for operand in operands])
    dtypes = [term.tensor.dtype for term in terms]
    if bool_ in dtypes or any(dtype != dtypes[0] for dtype in dtypes):
        raise error(TypeError, f"operands must be numbers of one dtype, got {dtypes}")
    terms = [_take_diagonals(term) for term in terms]
    sizes = _label_sizes(terms)
    terms = [_drop_broadcast_dims(term, sizes) for term in terms]

    def kept_by(pair: tuple[int, int]) -> str:
        needed = output + "".join(t.labels for i, t in enumerate(terms) if i not in pair)
        both = dict.fromkeys(terms[pair[0]].labels + terms[pair[1]].labels)
        return "".join(label for label in both if label in needed)

    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        first, second = min(pairs, key=lambda pair: _count(kept_by(pair), sizes))
        terms[first] = _contract(terms[first], terms[second], kept_by((first, second)), sizes)
        del terms[second]
    result = _arranged(_sum_except(terms[0], output), output)
    # Only a lone operand that is not summed gives a view.
    return (
        result
        if len(operands) == 1 and result.ndim == len(terms[0].labels)
        else result.contiguous()
    )


def _equation_and_operands(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if len(args) < 2:
        raise error(ValueError, "expected an equation and at least one operand")
    if isinstance(args[0], str):
        listed = len(args) == 2 and isinstance(args[1], list | tuple)
        packed = listed and all(isinstance(item, TensorBase) for item in args[1])
        return "".join(args[0].split()), args[1] if packed else args[1:]
    equation = ",".join(_spell(sublist) for sublist in args[1::2])
    if len(args) % 2:
        return f"{equation}->{_spell(args[-1])}", args[:-1:2]
    return equation, args[::2]


def _spell(sublist: Iterable[Any]) -> str:
    for item in sublist:
        if item is not ... and item not in range(len(_LETTERS)):
            raise error(ValueError, f"a subscript must be ... or from 0 to 51, not {item!r}")
    return "".join("..." if item is ... else _LETTERS[item] for item in sublist)


def _parse(equation: str, operands: list[Tensor]) -> tuple[list[_Term], str]:
    inputs, arrow, wanted = equation.partition("->")
    subscripts = inputs.split(",")
    if len(subscripts) != len(operands):
        counts = f"{len(subscripts)} operands, but got {len(operands)}"
        raise error(ValueError, f"the equation {equation!r} has {counts}")
    terms = []
    for text, tensor in zip(subscripts, operands, strict=True):
        head, ellipsis, tail = _split(text)
        spare = tensor.ndim - len(head + tail)
        if spare < 0 or (spare and not ellipsis):
            raise error(ValueError, f"{text!r} does not fit the shape {tuple(tensor.shape)}")
        terms.append(_Term(tensor, head + string.digits[:spare][::-1] + tail))

    labels = "".join(term.labels for term in terms)
    batch = "".join(sorted(set(labels) & set(string.digits), reverse=True))
    if not arrow:
        return terms, batch + "".join(letter for letter in _LETTERS if labels.count(letter) == 1)
    head, ellipsis, tail = _split(wanted)
    for letter in head + tail:
        if letter not in labels or (head + tail).count(letter) > 1:
            raise error(ValueError, f"the output label {letter!r} is repeated or in no operand")
    return terms, head + (batch if ellipsis else "") + tail


def _split(text: str) -> tuple[str, str, str]:
    if not (match := _SUBSCRIPTS.fullmatch(text)):
        raise error(ValueError, f"{text!r} must be letters with at most one '...'")
    return match[1], match[2] or "", match[3]


def _take_diagonals(term: _Term) -> _Term:
    tensor, labels = term
    for label in term.labels:
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            if tensor.shape[first] != tensor.shape[last]:
                found = f"{tensor.shape[first]} and {tensor.shape[last]}"
                raise error(ValueError, f"the repeated label {label!r} has sizes {found}")
            tensor = tensor.diagonal(0, first, last)
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return _Term(tensor, labels)


def _label_sizes(terms: list[_Term]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = "..." if label.isdigit() else label
                raise error(ValueError, f"{name!r} has both size {sizes[label]} and size {size}")
    return sizes


def _drop_broadcast_dims(term: _Term, sizes: dict[str, int]) -> _Term:
    dims = zip(term.labels, term.tensor.shape, strict=True)
    labels = "".join(label for label, size in dims if size == sizes[label])
    return _Term(term.tensor.reshape([sizes[label] for label in labels]), labels)


def _contract(left: _Term, right: _Term, keep: str, sizes: dict[str, int]) -> _Term:
    left, right = _sum_except(left, keep + right.labels), _sum_except(right, keep + left.labels)
    batch = "".join(label for label in left.labels if label in right.labels and label in keep)
    inner = "".join(label for label in left.labels if label not in keep)
    rows = "".join(label for label in left.labels if label not in right.labels)
    columns = "".join(label for label in right.labels if label not in left.labels)

    def as_matrices(term: _Term, *groups: str) -> Tensor:
        return _arranged(term, "".join(groups)).reshape([_count(group, sizes) for group in groups])

    a, b = as_matrices(left, batch, rows, inner), as_matrices(right, batch, inner, columns)
    if a.dtype is not b.dtype:  # A sum has widened one side's integers.
        a, b = map(wrap, promoted(a, b))
    product = a @ b if inner else a * b
    labels = batch + rows + columns
    return _Term(product.reshape([sizes[label] for label in labels]), labels)


def _sum_except(term: _Term, keep: str) -> _Term:
    dims = tuple(dim for dim, label in enumerate(term.labels) if label not in keep)
    if not dims:
        return term
    return _Term(term.tensor.sum(dims), "".join(label for label in term.labels if label in keep))


def _arranged(term: _Term, labels: str) -> Tensor:
    return term.tensor.permute([term.labels.index(label) for label in labels])


def _count(labels: str, sizes: dict[str, int]) -> int:
    return math.prod(sizes[label] for label in labels)
