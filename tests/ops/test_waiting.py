"""The host waits for the device only when a result's shape depends on data."""

import wgtensor as wt
from tests.ops.compare import tensor32
from tests.ops.derivatives import only_floating, vjp
from tests.ops.selections import WITH_OPERANDS, over


def computed(array):
    """A tensor whose values the host does not know."""
    x = tensor32(array)
    return wt.where(x == x, x, x).requires_grad_(array.dtype.kind == "f")


def has_fixed_shape(sample):
    return not any(operand.sets_shape for operand in sample.operands)


@over([op for op in WITH_OPERANDS if any(map(has_fixed_shape, op.samples))])
def test_no_read_forward_or_backward(op):
    for sample in filter(has_fixed_shape, op.samples):
        tensors = [computed(array) for array in sample.draw(op.dtypes[0])]
        before = wt.counters().readbacks
        results = only_floating(op.run(sample, tensors))
        vjp(results, only_floating(tensors), [wt.ones_like(out) for out in results])
        assert wt.counters().readbacks == before, sample
