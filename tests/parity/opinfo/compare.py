"""Calls one form of an op on one sample in both libraries, and lists where they disagree."""

import enum
import functools
import warnings
from typing import NamedTuple

import numpy as np
import torch

import wgtensor as wt
from tests.parity.phases import INVARIANTS

from .arguments import Arguments, counterpart, fills_its_storage, flatten, to_numpy

# One tolerance for every op. Integers, booleans, infinities and NaNs must match exactly.
RTOL = 1e-4
ATOL = 2e-5
# A half may be off by this many units in the last place of the result's largest element.
HALF_ULPS = 2

# The errors that wgtensor documents. Any other, such as an AttributeError, is an accident.
REFUSALS = (TypeError, ValueError, IndexError, RuntimeError, OverflowError)


class Aspect(enum.Enum):
    RAISES = "wgtensor raises, PyTorch does not"
    ACCEPTS = "PyTorch raises, wgtensor does not"
    METADATA = "shape or dtype"
    VALUES = "values"
    GRADIENTS = "gradients"
    ALIASING = "result after a write to the input"


class Mismatch(NamedTuple):
    aspect: Aspect
    detail: str


class Outcome(NamedTuple):
    mismatches: list[Mismatch]
    refused: bool = False
    compared_gradients: bool = False


def compare(form, sample):
    outcome = _compare(form, sample, widened=False)
    aspects = {mismatch.aspect for mismatch in outcome.mismatches}
    if aspects and aspects <= {Aspect.VALUES, Aspect.GRADIENTS}:
        # The rounding error may be PyTorch's, so its float64 result decides.
        exact = _compare(form, sample, widened=True)
        if not exact.mismatches and exact.compared_gradients == outcome.compared_gradients:
            return exact
    return outcome


def _compare(form, sample, widened):
    theirs = Arguments(torch, sample, writable=form.in_place, widened=widened)
    ours = Arguments(wt, sample, writable=form.in_place)
    try:
        expected = _call(form, theirs)
    except Exception as error:
        # For example an in-place form whose result would need another shape or dtype.
        return _expect_refusal(form, ours, error)
    try:
        actual = _call(form, ours)
    except REFUSALS as error:
        return Outcome([Mismatch(Aspect.RAISES, repr(error))], refused=True)

    compare_trees = functools.partial(_compare_trees, widened=widened)
    mismatches = compare_trees(actual, expected, Aspect.VALUES)
    if any(mismatch.aspect is Aspect.METADATA for mismatch in mismatches):
        return Outcome(mismatches)
    if form.in_place and actual is not ours.args[0]:
        mismatches.append(Mismatch(Aspect.ALIASING, "an in-place op must return its input"))
    mismatches += compare_trees(_tensors(ours), _tensors(theirs), Aspect.VALUES, "input")

    expected_gradients = _reference_gradients(expected, theirs)
    if expected_gradients is not None:
        gradients = _gradients(actual, expected, ours)
        mismatches += compare_trees(gradients, expected_gradients, Aspect.GRADIENTS, "gradient")
    if not mismatches and _overwrite_input(sample, theirs, ours):
        mismatches += compare_trees(actual, expected, Aspect.ALIASING)
    return Outcome(mismatches, compared_gradients=expected_gradients is not None)


def compare_refusal(form, sample):
    """The outcome for one of OpInfo's bad inputs, which PyTorch is known to refuse."""
    try:
        ours = Arguments(wt, sample, writable=form.in_place)
    except OverflowError:  # some hold uninitialised int64 memory, which is refused on upload
        return Outcome([], refused=True)
    return _expect_refusal(form, ours, "an error input")


def _call(form, arguments):
    arguments.library.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        result = form.call(arguments.library, arguments.args, arguments.kwargs)
    if arguments.library is wt:
        wt.synchronize()  # an index that is checked on the device is reported here
    return INVARIANTS[form.path](result) if form.path in INVARIANTS else result


def _expect_refusal(form, ours, cause):
    try:
        _call(form, ours)
    except REFUSALS:
        return Outcome([], refused=True)
    return Outcome([Mismatch(Aspect.ACCEPTS, str(cause)[:200])])


def _tensors(arguments):
    return [x for x in flatten(arguments.args[0]) if isinstance(x, arguments.library.Tensor)]


def _upstream(shape, seed):
    """Signed and uneven, and never near zero, where it would hide a wrong gradient."""
    random = np.random.default_rng(seed)
    sizes = np.round(random.uniform(0.5, 2, shape) * 64) / 64  # Every float dtype holds these.
    return np.asarray(sizes * random.choice([-1, 1], shape), np.float32)


def _gradients(results, expected, arguments):
    library = arguments.library
    outputs, upstream = [], []
    for seed, (result, reference) in enumerate(zip(flatten(results), flatten(expected))):
        # A result without history adds nothing, so a lost history shows as a wrong gradient.
        if _has_history(reference) and result.requires_grad:
            outputs.append(result)
            weights = _upstream(tuple(reference.shape), seed)
            if reference.is_complex():
                weights = weights + 1j * _upstream(tuple(reference.shape), seed + 1)
            upstream.append(library.tensor(weights))
    gradients = [None] * len(arguments.leaves)
    if outputs:
        gradients = library.autograd.grad(outputs, arguments.leaves, upstream, allow_unused=True)
    return [library.zeros_like(x) if g is None else g for x, g in zip(arguments.leaves, gradients)]


def _has_history(result):
    return isinstance(result, torch.Tensor) and result.requires_grad


def _reference_gradients(expected, theirs):
    """PyTorch's gradients, or None where it has none to compare with."""
    if not theirs.leaves or not any(map(_has_history, flatten(expected))):
        return None
    try:
        return [gradient.to_dense() for gradient in _gradients(expected, expected, theirs)]
    except RuntimeError:  # no derivative, or it needs a value that the in-place form overwrote
        return None


def _overwrite_input(sample, *both):
    """Changes the input, if possible. A view must follow it, and any other result must not."""
    if not isinstance(sample.input, torch.Tensor) or not fills_its_storage(sample.input):
        return False
    values = to_numpy(sample.input).reshape(both[0].args[0].shape)  # The op may have reshaped it.
    changed = np.array(~values if values.dtype == bool else values + 1, order="C")
    for arguments in both:
        arguments.args[0].detach().copy_(arguments.library.tensor(changed))
    return True


def _compare_trees(actual, expected, aspect, label="result", widened=False):
    if isinstance(actual, list | tuple) != isinstance(expected, list | tuple):
        return [Mismatch(Aspect.METADATA, f"{type(actual)} in place of {type(expected)}")]
    fields = getattr(type(expected), "__match_args__", ())  # such as `values` and `indices`
    if fields != getattr(type(actual), "__match_args__", ()):
        return [Mismatch(Aspect.METADATA, f"the result should have the fields {fields}")]
    actual, expected = flatten(actual), flatten(expected)
    if len(actual) != len(expected):
        return [Mismatch(Aspect.METADATA, f"{len(actual)} results in place of {len(expected)}")]
    found = (
        _compare_leaves(ours, theirs, aspect, f"{label} {position}", widened)
        for position, (ours, theirs) in enumerate(zip(actual, expected))
    )
    return [mismatch for mismatch in found if mismatch]


def _compare_leaves(actual, expected, aspect, label, widened):
    atol = ATOL
    if isinstance(expected, torch.Tensor):
        # A float64 result only decides about values, once the dtypes are known to agree.
        own = getattr(actual, "dtype", None)
        takes_any = widened and expected.dtype in (torch.float64, torch.complex128)
        wanted = tuple(expected.shape), own if takes_any else counterpart(expected.dtype)
        got = (tuple(actual.shape), actual.dtype) if isinstance(actual, wt.Tensor) else type(actual)
        if got != wanted:
            return Mismatch(Aspect.METADATA, f"{label} is {got}, not {wanted}")
        actual, expected = actual.detach(), expected.detach().resolve_conj()
        if own.is_half:
            actual, expected = actual.float(), expected.to(getattr(torch, own.name)).float()
            largest = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
            atol = max(ATOL, HALF_ULPS * wt.finfo(own).eps * largest)
        actual = to_numpy(actual)
        expected = to_numpy(expected).astype(actual.dtype)
    elif type(actual) is not type(expected):
        return Mismatch(Aspect.METADATA, f"{label} is a {type(actual)}, not a {type(expected)}")

    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind in "fc":
        wrong = ~np.isclose(actual, expected, rtol=RTOL, atol=atol, equal_nan=True)
    else:
        wrong = np.asarray(actual != expected)
    if not wrong.any():
        return None
    return Mismatch(
        aspect,
        f"{label} differs in {wrong.sum()} of {wrong.size} elements: "
        f"{actual[wrong][:4]}, not {expected[wrong][:4]}",
    )
