"""Every row under vmap, against a loop over its reference and a stack."""

from itertools import combinations

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import GRADIENT_TOLERANCE, assert_all_match, noting, tensor32
from tests.ops.derivatives import (
    floating,
    numeric_vjp,
    signed_uneven,
    weighted_sum,
)
from tests.ops.rows import method
from tests.ops.selections import (
    DIFFERENTIABLE,
    IN_PLACE,
    WITH_OPERANDS,
    differentiable_samples,
    over,
    share,
)

BATCH = 3
OUTER_BATCH = 2

# Where the batch axis goes in an operand of the given rank.
AXES = {"first": lambda rank: 0, "middle": lambda rank: (rank + 1) // 2, "last": lambda rank: -1}


def mappable(sample):
    return tuple(i for i, operand in enumerate(sample.operands) if not operand.sets_shape)


def subsets(sample):
    positions = mappable(sample)
    return [s for size in range(len(positions)) for s in combinations(positions, size + 1)]


class Batch:
    """A sample's operands for each batch entry. Those that are not mapped are shared."""

    def __init__(self, sample, mapped, dtype="float32", axis="first"):
        draws = [sample.draw(dtype, seed) for seed in range(BATCH)]
        self.entries = [
            [array if i in mapped else draws[0][i] for i, array in enumerate(draw)]
            for draw in draws
        ]
        self.in_dims = tuple(
            AXES[axis](array.ndim) if i in mapped else None for i, array in enumerate(draws[0])
        )
        self.tensors = [
            tensor32(column[0] if dim is None else np.stack(column, dim))
            for column, dim in zip(zip(*self.entries), self.in_dims)
        ]

    def loop(self, function):
        return stack([function(entry) for entry in self.entries])


def stack(results):
    return [np.stack(column) for column in zip(*results)]


def check_vmap(op, sample, mapped, axis="first", dtype=None):
    batch = Batch(sample, mapped, dtype or op.dtypes[0], axis)
    with noting(op, sample, f"mapped={mapped}", axis):
        results = wt.vmap(lambda *tensors: op.run(sample, tensors), batch.in_dims)(*batch.tensors)
        assert_all_match(results, batch.loop(lambda entry: op.expect(sample, entry)))


MAPPABLE = [op for op in WITH_OPERANDS if mappable(op.samples[0])]


@over(MAPPABLE)
def test_every_subset(op):
    sample = op.samples[0]
    # An op of one operand has one subset, which then meets every axis.
    most = len(AXES) if len(subsets(sample)) == 1 else 1
    for turn, mapped in enumerate(subsets(sample)):
        for axis in share(op, list(AXES), most, turn):
            check_vmap(op, sample, mapped, axis)
    for dtype in op.dtypes[1:]:
        check_vmap(op, sample, mappable(sample), dtype=dtype)


@over([op for op in WITH_OPERANDS if any(map(mappable, op.samples[1:]))])
def test_the_other_samples(op):
    for turn, sample in enumerate(op.samples[1:]):
        for mapped in share(op, subsets(sample), 1, turn):
            check_vmap(op, sample, mapped)


def check_nested(op, sample, outer, inner):
    """The outer level maps the operands `outer` along their last axis, the inner one `inner`."""

    def operand(i, a, b):
        seed = (a if i in outer else 0) * BATCH + (b if i in inner else 0)
        return sample.draw(op.dtypes[0], seed)[i]

    def inner_stack(i, a):
        return (
            np.stack([operand(i, a, b) for b in range(BATCH)]) if i in inner else operand(i, a, 0)
        )

    def outer_stack(i):
        stacks = [inner_stack(i, a) for a in range(OUTER_BATCH)]
        return np.stack(stacks, -1) if i in outer else stacks[0]

    positions = range(len(sample.operands))
    once = wt.vmap(
        lambda *tensors: op.run(sample, tensors),
        tuple(0 if i in inner else None for i in positions),
    )
    twice = wt.vmap(once, tuple(-1 if i in outer else None for i in positions))
    expected = stack(
        stack(op.expect(sample, [operand(i, a, b) for i in positions]) for b in range(BATCH))
        for a in range(OUTER_BATCH)
    )
    with noting(op, sample, f"outer={outer} inner={inner}"):
        assert_all_match(twice(*[tensor32(outer_stack(i)) for i in positions]), expected)


@over(MAPPABLE)
def test_nested_twice(op):
    sample = op.samples[0]
    everything = mappable(sample)
    for outer in share(op, subsets(sample), 2):
        # The levels share every operand, or split them.
        check_nested(op, sample, outer, tuple(i for i in everything if i not in outer) or outer)


def gradient_batches(op):
    """Subsets of a sample, each with an upstream gradient and each entry's numeric gradients."""
    sample = differentiable_samples(op)[0]
    upstream = signed_uneven(op.expect(sample, sample.draw()))

    def loss(*tensors):
        return weighted_sum(op.run(sample, tensors), [tensor32(u) for u in upstream])

    def gradients(entry):
        return numeric_vjp(lambda arrays: op.expect(sample, arrays), entry, upstream)

    for mapped in share(op, subsets(sample), 2, turn=2):
        batch = Batch(sample, mapped)
        yield batch, loss, tuple(floating(batch.entries[0])), batch.loop(gradients)


@over(DIFFERENTIABLE)
def test_vmap_of_grad_and_grad_of_vmap(op):
    for batch, loss, argnums, per_entry in gradient_batches(op):
        with noting(op, "vmap(grad)", batch.in_dims):
            gradients = wt.vmap(wt.func.grad(loss, argnums), batch.in_dims)(*batch.tensors)
            assert_all_match(gradients, per_entry, GRADIENT_TOLERANCE)

        def total(*tensors, batch=batch, loss=loss):
            return wt.vmap(loss, batch.in_dims)(*tensors).sum()

        shared = [batch.in_dims[i] is None for i in argnums]
        expected = [g.sum(0) if is_shared else g for g, is_shared in zip(per_entry, shared)]
        with noting(op, "grad(vmap)", batch.in_dims):
            gradients = wt.func.grad(total, argnums)(*batch.tensors)
            assert_all_match(gradients, expected, GRADIENT_TOLERANCE)


@over(IN_PLACE)
def test_in_place_into_a_tensor_made_inside(op):
    sample = op.samples[0]

    def function(first, *rest):
        target = first.clone()
        sample.call(method(f"{op.name}_"), [target, *rest])
        return target

    for mapped in subsets(sample):
        batch = Batch(sample, mapped, op.dtypes[0])
        (expected,) = batch.loop(lambda entry: op.expect(sample, entry))
        with noting(op, sample, f"mapped={mapped}"):
            result = wt.vmap(function, batch.in_dims)(*batch.tensors)
            assert_all_match([result], [expected.astype(batch.entries[0][0].dtype)])


def shape_setters(op):
    """Each sample with the position of an operand whose values decide the result's shape."""
    return [
        (sample, position)
        for sample in op.samples
        for position, operand in enumerate(sample.operands)
        if operand.sets_shape and not any(0 in each.shape for each in sample.operands)
    ]


# A write has the shape of its target whatever the mask holds, so vmap is free to support it.
@over([op for op in WITH_OPERANDS if shape_setters(op) and op.name != "__setitem__"])
def test_shape_that_depends_on_mapped_values_is_refused(op):
    for sample, position in shape_setters(op):
        batch = Batch(sample, (position,), op.dtypes[0])
        function = wt.vmap(lambda *tensors, sample=sample: op.run(sample, tensors), batch.in_dims)
        with noting(op, sample), pytest.raises(RuntimeError, match="vmap"):
            function(*batch.tensors)
