"""The optimizers against float64, with gradients from 1e-20 to 1e20 and betas at their ends."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import wgtensor as wt
from tests.ops.compare import tensor32
from wgtensor import optim

pytestmark = pytest.mark.kernel

STEPS, WIDTH = 8, 256
LARGEST = float(np.finfo(np.float32).max)
ENDS = [0.0, 1e-9, 0.3, 0.9, 0.999, 1 - 1e-9]
seeds, ends, flags = st.integers(0, 2**32), st.sampled_from(ENDS), st.booleans()


def wild_gradients(seed):
    """Half of the columns keep one size, and the rest jump about. Some gradients are 0."""
    rng = np.random.default_rng(seed)
    powers = rng.uniform(-20, 20, (STEPS, WIDTH))
    powers[:, : WIDTH // 2] = np.linspace(-20, 20, WIDTH // 2)
    signs = rng.choice([-1, 0, 1], powers.shape, p=[0.45, 0.1, 0.45])
    return (signs * 10**powers).astype(np.float32).astype(np.float64)


def moves(kind, gradients, **options):
    """Yield each step's move. It starts from 0, so that no earlier move hides it by rounding."""
    weight = wt.zeros(gradients.shape[1:])
    optimizer = kind([weight], lr=1.0, **options)
    for gradient in gradients:
        weight.zero_().grad = tensor32(gradient)
        optimizer.step()
        yield -weight.numpy()


@given(seeds, st.sampled_from([optim.Adam, optim.AdamW]), ends, ends, flags, flags)
@example(0, optim.Adam, 0.0, 0.0, False, False)
@example(0, optim.Adam, ENDS[-1], ENDS[-1], True, False)
@settings(max_examples=50)
def test_adam(seed, kind, beta1, beta2, amsgrad, maximize):
    gradients = wild_gradients(seed)
    found = moves(kind, gradients, betas=(beta1, beta2), amsgrad=amsgrad, maximize=maximize)
    mean = size = square = highest = np.zeros(WIDTH)
    for step, (g, move) in enumerate(zip(-gradients if maximize else gradients, found), 1):
        mean, size = beta1 * mean + (1 - beta1) * g, beta1 * size + (1 - beta1) * abs(g)
        square = beta2 * square + (1 - beta2) * g * g
        highest = np.maximum(highest, square)
        root = np.sqrt((highest if amsgrad else square) / (1 - beta2**step))
        scale = (1 - beta1**step) * (root + 1e-8)
        expected = mean / scale
        if beta2 or amsgrad:  # As in PyTorch, an element stops once its average passes float32.
            expected[highest > LARGEST] = 0
        # Terms of opposite signs cancel, so the error is measured against the sum of their sizes.
        np.testing.assert_array_less(abs(move - expected), 1e-5 * size / scale + 1e-28)


@given(seeds, st.sampled_from([*ENDS, 1.0]), st.sampled_from([0, 0.5, 1]), flags)
@settings(max_examples=40)
def test_sgd(seed, momentum, dampening, nesterov):
    gradients, nesterov = wild_gradients(seed), nesterov and momentum > 0 and not dampening
    found = moves(optim.SGD, gradients, momentum=momentum, dampening=dampening, nesterov=nesterov)
    velocity = size = 0
    for step, (g, move) in enumerate(zip(gradients, found)):
        intake = 1 - dampening if step and momentum else 1
        velocity, size = momentum * velocity + intake * g, momentum * size + intake * abs(g)
        expected = g + momentum * velocity if nesterov else velocity
        np.testing.assert_array_less(abs(move - expected), 1e-5 * size + 1e-36)


@pytest.mark.parametrize("wrap", [lambda step: step, wt.compile], ids=["eager", "compiled"])
def test_a_gradient_whose_square_alone_overflows(wrap):
    weight = wt.nn.Parameter(wt.tensor(1.0))
    optimizer = optim.Adam([weight], lr=0.1)
    step = wrap(lambda g: optimizer.step(grads=wt.autograd.gradients(weight * g)))
    for gradient in (3e19, 1.0, 1.0):
        step(tensor32(gradient))
    assert weight.item() == pytest.approx(0.7812, abs=1e-4)


@pytest.mark.parametrize("beta2", [0.0, 0.999])
def test_without_eps_tiny_gradients_make_no_huge_move(beta2):
    gradients = np.tile([0, 1e-30, 1e-23, 1e-20, 1e-15], (STEPS, 1))
    for move in moves(optim.Adam, gradients, betas=(0.9, beta2), eps=0):
        assert move[0] == 0 and move[-1] == pytest.approx(1, rel=1e-5)
        assert ((move >= 0) & (move < 1.1)).all()
