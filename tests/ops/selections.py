"""The rows of the op table that each kind of test applies to, and the cases that it takes."""

import zlib

import pytest

from tests.gpu.support import EXHAUSTIVE
from tests.ops.derivatives import floating
from tests.ops.table import OPS, elementwise, operators

# These rows share one primitive and one template, so they meet layouts and vmap in the same code.
ALIKE = {*elementwise.OPS, *operators.OPS}


def differentiable_samples(op):
    """The samples that take a float and give a float."""
    if not op.differentiable or "float32" not in op.dtypes:
        return []
    drawn = [(sample, sample.draw()) for sample in op.samples]
    return [s for s, arrays in drawn if floating(arrays) and floating(op.expect(s, arrays))]


def share(op, cases, most=1, turn=0):
    """The row's fixed share of some cases, or all of them in an exhaustive run.

    Nearly every case needs shaders of its own, and compiling them takes the time. The row's name
    and `turn` decide where its share starts, so that rows differ. One of `ALIKE` takes one case.
    """
    if EXHAUSTIVE:
        return list(cases)
    start = zlib.crc32(str(op).encode()) + turn
    count = min(len(cases), 1 if op in ALIKE else most)
    return [cases[(start + step) % len(cases)] for step in range(count)]


def over(ops):
    return pytest.mark.parametrize("op", ops, ids=str)


WITH_OPERANDS = [op for op in OPS if op.samples[0].operands]
DIFFERENTIABLE = [op for op in OPS if differentiable_samples(op)]
IN_PLACE = [op for op in OPS if op.in_place]
