"""The rows of the op table that each kind of test applies to."""

import pytest

from tests.ops.derivatives import floating
from tests.ops.table import OPS


def differentiable_samples(op):
    """The samples that take a float and give a float."""
    if not op.differentiable or "float32" not in op.dtypes:
        return []
    drawn = [(sample, sample.draw()) for sample in op.samples]
    return [s for s, arrays in drawn if floating(arrays) and floating(op.expect(s, arrays))]


def over(ops):
    return pytest.mark.parametrize("op", ops, ids=str)


WITH_OPERANDS = [op for op in OPS if op.samples[0].operands]
DIFFERENTIABLE = [op for op in OPS if differentiable_samples(op)]
IN_PLACE = [op for op in OPS if op.in_place]
