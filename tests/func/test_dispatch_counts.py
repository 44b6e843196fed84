"""No batching rule loops over the batch: 256 entries take about as many dispatches as 4."""

import numpy as np

import wgtensor as wt
from tests.ops.compare import tensor32
from tests.ops.selections import WITH_OPERANDS, over

# A sort needs another pass for more key bits, and a scan or a reduction another level.
EXTRA_DISPATCHES = 12


def dispatches(function, arrays, in_dims, batch):
    tensors = [
        tensor32(array if dim is None else np.stack([array] * batch))
        for array, dim in zip(arrays, in_dims)
    ]
    before = wt.counters().dispatches
    wt.vmap(function, in_dims)(*tensors)
    return wt.counters().dispatches - before


@over([op for op in WITH_OPERANDS if not all(x.sets_shape for x in op.samples[0].operands)])
def test_every_op(op):
    sample = op.samples[0]
    in_dims = tuple(None if operand.sets_shape else 0 for operand in sample.operands)
    small, large = (
        dispatches(lambda *xs: op.run(sample, xs), sample.draw(op.dtypes[0]), in_dims, batch)
        for batch in (4, 256)
    )
    assert large <= small + EXTRA_DISPATCHES


def test_per_sample_gradients_of_an_embedding_model():
    def loss(table, weight, ids, label):
        logits = table[ids].mean(0).tanh() @ weight
        return -logits.log_softmax(0)[label]

    arrays = [np.ones((50, 8)), np.ones((8, 3)), np.array([3, 7, 7, 49]), np.array(1)]
    gradient = wt.func.grad(loss, (0, 1))
    small, large = (dispatches(gradient, arrays, (None, None, 0, 0), batch) for batch in (4, 256))
    assert 0 < small <= large <= small + EXTRA_DISPATCHES
