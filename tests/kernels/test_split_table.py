"""The op table with a binding limit of two floats, under which even its small samples are split."""

import os

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, QUICK, in_new_process
from tests.ops import layouts
from tests.ops.selections import ALIKE, differentiable_samples
from tests.ops.table import OPS
from tests.ops.test_gradients import check_gradient
from tests.ops.test_values import check
from wgtensor.gpu import device
from wgtensor.gpu.buffer import Window

LIMIT = 8
SHARES = 2  # Processes, so that workers can share the table.


def watch_bindings():
    """Returns a list that gets each window that a kernel binds. A whole buffer must be tiny."""
    opened, windows = device.get(), []
    dispatch = opened.dispatch

    def watched(pipeline, bindings, *rest):
        windows.extend(each for each in bindings if isinstance(each, Window))
        assert not any(each.oversized for each in bindings)
        dispatch(pipeline, bindings, *rest)

    opened.dispatch = watched
    return windows


def run_table(ops, checks):
    """Each op's typical sample must be right, and split. Then it gets the further checks."""
    windows, split, ops = watch_bindings(), 0, [op for op in ops if op.splits]
    for op in ops:
        before = wt.counters().dispatches
        windows.clear()
        sample = op.samples[0]
        check(op, sample, layouts.contiguous, op.dtypes[0])
        arrays = sample.draw(op.dtypes[0])
        sizes = [np.size(each) for each in (*arrays[:1], *op.expect(sample, arrays))]
        # A view runs no kernel, and an op on a few elements has nothing to split.
        if wt.counters().dispatches > before and max(sizes) > LIMIT:
            assert windows, f"{op} was not split"
        checks(op)
        split += bool(windows)
    print(f"{split} of {len(ops)} ops were split")
    assert split > 0.8 * len(ops)


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SHARES))
@in_new_process(WGTENSOR_MAX_BINDING=str(LIMIT), WGTENSOR_BASELINE="1", **QUICK)
def test_typical_samples(share):
    """In baseline mode, where a piece that needed one more binding than the whole would fail."""

    def checks(op):
        for sample in differentiable_samples(op)[:1]:
            check_gradient(op, sample, layouts.contiguous)

    # Every elementwise op is split by the same code, so a quarter of them stand for the rest.
    ops = [op for n, op in enumerate(OPS) if EXHAUSTIVE or op not in ALIKE or n % 4 == 0]
    run_table(np.array_split(ops, SHARES)[share], checks)


@pytest.mark.kernel
@pytest.mark.skipif(
    not os.environ.get("WGTENSOR_TEST_SPLIT_TABLE"), reason="too slow for `make test`"
)
@pytest.mark.parametrize("share", range(0, 8, 1 if EXHAUSTIVE else 4))
@in_new_process(WGTENSOR_MAX_BINDING=str(LIMIT), WGTENSOR_SHADER_DUMP=None, **QUICK)
def test_every_sample_dtype_and_layout(share):
    def checks(op):
        for sample in op.samples:
            for dtype in op.dtypes:
                check(op, sample, layouts.contiguous, dtype)
            for layout in layouts.LAYOUTS[1:]:
                check(op, sample, layout, op.dtypes[0])
        for sample in differentiable_samples(op):
            check_gradient(op, sample, layouts.contiguous)

    run_table(OPS[share::8], checks)
