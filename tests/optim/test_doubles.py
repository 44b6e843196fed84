"""Steps on float64 and complex parameters, against the same arithmetic in NumPy."""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.test_double_precision import assert_all_close

RATE = 0.1


def sgd(grads):
    velocity = grads[0]
    yield velocity
    for grad in grads[1:]:
        yield (velocity := 0.9 * velocity + 0.7 * grad)


def adagrad(grads):
    return grads / (np.sqrt(0.1 + (grads**2).cumsum(0)) + 1e-10)


def adam(grads):
    mean = square = 0
    for count, grad in enumerate(grads, 1):
        mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
        yield mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-8)


CASES = {
    "sgd": (lambda x: wt.optim.SGD(x, RATE, momentum=0.9, dampening=0.3), sgd),
    "adagrad": (lambda x: wt.optim.Adagrad(x, RATE, initial_accumulator_value=0.1), adagrad),
    "adam": (lambda x: wt.optim.Adam(x, RATE), adam),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [*[(name, np.float64) for name in CASES], ("adam", np.complex128)]
)
def test_steps_with_a_checkpoint_between(name, dtype):
    """The two parts of a complex number move as separate parameters would."""
    (make, moves), (start, *grads) = CASES[name], np.random.default_rng(0).normal(size=(4, 6))
    parameter = wt.tensor(start.view(dtype), requires_grad=True)
    optimizer = make([parameter])
    for grad in grads:
        parameter.grad = wt.tensor(grad.view(dtype))
        optimizer.step()
        saved, optimizer = optimizer.state_dict(), make([parameter])
        optimizer.load_state_dict(saved)
    expected = start - RATE * sum(moves(np.array(grads)))
    assert_all_close([parameter.detach()], [expected.view(dtype)])


def test_sparse_rows():
    start = np.arange(6.0).reshape(3, 2) / 7
    table = wt.tensor(start, requires_grad=True)
    (wt.nn.functional.embedding([2, 2], table, sparse=True) * 0.3).sum().backward()
    wt.optim.SGD([table], RATE).step()
    assert_all_close([table.detach()], [start - RATE * np.array([[0], [0], [0.6]])])


def test_moments_follow_a_converted_module():
    module = wt.nn.Linear(2, 1, bias=False)
    optimizer = wt.optim.Adam(module.parameters())
    for dtype in (wt.float32, wt.float64):
        module.to(dtype).weight.grad = wt.ones(1, 2, dtype=dtype)
        optimizer.step()
        assert optimizer.state[module.weight]["exp_avg"].dtype is dtype


def test_a_step_writes_over_the_old_values():
    parameter = wt.ones(2**16, dtype=wt.float64, requires_grad=True)
    parameter.grad, optimizer = wt.ones_like(parameter), wt.optim.Adam([parameter], RATE)
    optimizer.step()
    wt.memory.reset_peak()
    optimizer.step()
    stats = wt.memory.stats()
    assert stats.peak_bytes - stats.active_bytes < 8 * 2**16
    assert parameter[-1].item() == pytest.approx(1 - 2 * RATE / (1 + 1e-8), abs=1e-13)
