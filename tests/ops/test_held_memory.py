"""A result that is not a view keeps only its own elements alive."""

import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals


def written(write):
    def result(x):
        target = wt.zeros(1, 1024)
        write(target, x[0])
        return target

    return result


def gradient_of_a_piece(x):
    piece = wt.zeros(1, 1, 1024, requires_grad=True)
    wt.cat([piece, x[1:]]).backward(x)
    return piece.grad


RESULTS = {
    "sum": lambda x: x[0].sum(0),
    "amax": lambda x: x[0].amax(0),
    "cat": lambda x: wt.cat([x[0]]),
    "stack": lambda x: wt.stack([x[0]]),
    "flip": lambda x: x[0].flip(0),
    "roll": lambda x: x[0].roll(0),
    "to": lambda x: x[0].to(copy=True),
    "tracked": lambda x: x.detach().requires_grad_()[0].sum(0),
    "mapped": lambda x: wt.vmap(lambda row: row.sum(0))(x[:1]),
    "fill_": written(lambda target, row: target.fill_(row[0, 0])),
    "setitem": written(lambda target, row: target.__setitem__(..., row)),
    "broadcast": written(lambda target, row: target.__setitem__(..., row[0, 0])),
    "gradient": gradient_of_a_piece,
}


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("mode", [lambda f: f, wt.compile], ids=["eager", "compiled"])
def test_a_small_result_lets_its_input_go(name, mode):
    small = mode(lambda x: RESULTS[name](x.cumsum(0)))
    wt.synchronize()
    before = wt.memory.stats().active_bytes
    kept = [small(wt.full((64, 1, 1024), float(n))) for n in range(3)]
    wt.synchronize()
    assert wt.memory.stats().active_bytes - before <= 3 * 4096
    assert_equals(kept[2].flatten(), [2] * 1024)
