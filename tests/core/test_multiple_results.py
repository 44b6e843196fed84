"""A primitive with several results works in `bind` and under every transform."""

from dataclasses import dataclass

import pytest

import wgtensor as wt
from tests.gpu.support import assert_close, random_floats
from wgtensor.cells.base import wrap
from wgtensor.core.primitive import EVERY_ARGUMENT, MultiPrimitive, bind, output
from wgtensor.core.value import Spec
from wgtensor.dtypes import bool_, float32
from wgtensor.kernels.expression import Apply
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import all_mapped


@dataclass(slots=True, unsafe_hash=True)
class Polar(MultiPrimitive):
    """`r cos t`, whether `r < t`, and `r sin t`. The gradient for `t` reads the results."""

    inlined = EVERY_ARGUMENT

    def specs(self, r, t):
        return [Spec(r.shape, float32), Spec(r.shape, bool_), Spec(r.shape, float32)]

    def run(self, r, t):
        x, y = (Apply("mul", float32, r, Apply(name, float32, t)) for name in ("cos", "sin"))
        return [x, Apply("lt", bool_, r, t), y]

    def saves(self, position):
        return (output(0), output(2)) if position else (1,)

    def gradients(self, wanted, gs, outs, r, t):
        def combined(for_x, for_y):
            terms = [ew.mul(g, f()) for g, f in zip(gs[::2], (for_x, for_y)) if g is not None]
            return terms[0] if len(terms) == 1 else ew.add(*terms)

        return [
            combined(lambda: ew.apply("cos", t), lambda: ew.apply("sin", t)) if wanted[0] else None,
            combined(lambda: ew.neg(outs[2]), lambda: outs[0]) if wanted[1] else None,
        ]

    def batch(self, size, mapped, *args):
        return bind(self, *all_mapped(size, mapped, args))


def polar(r, t):
    return tuple(map(wrap, bind(Polar(), r._value(), t._value())))


def composed(r, t):
    return r * t.cos(), r < t, r * t.sin()


def both(f):
    def loss(r, t):
        x, less, y = f(r, t)
        return (x * x + wt.where(less, 3 * y, y * x)).sum()

    return loss


def last_only(f):
    return lambda r, t: (f(r, t)[2] ** 3).sum()


def backward(loss, r, t):
    r, t = r.clone().requires_grad_(), t.clone().requires_grad_()
    loss(r, t).backward()
    return r.grad, t.grad


def second_derivative(loss, r, t):
    r, t = r.clone().requires_grad_(), t.clone().requires_grad_()
    (slope,) = wt.autograd.grad(loss(r, t), t, create_graph=True)
    return wt.autograd.grad((slope * slope).sum(), (r, t))


def through_a_compiled_result(f, r, t):
    return backward(last_only(wt.compile(f)), r, t)


def mapped_pullback_of_a_compiled_call(f, r, t):
    r, t = r.clone().requires_grad_(), t.clone().requires_grad_()
    y = wt.compile(lambda r, t: wt.func.grad(both(f), 1)(r, t))(r, t)
    return wt.vmap(lambda g: wt.autograd.grad(y, (r, t), g))(wt.stack([r, t]).detach())


USES = {
    "eager": lambda f, r, t: f(r, t),
    "fused": lambda f, r, t: wt.compiler.fuse(lambda r, t: f(r + 1, t))(r, t),
    "compiled": lambda f, r, t: wt.compile(lambda r, t: f(r + 1, t))(r, t),
    "vmap": lambda f, r, t: wt.vmap(f, (1, None))(r, t[:, 0]),
    "nested vmap": lambda f, r, t: wt.vmap(wt.vmap(f))(r, t),
    "backward": lambda f, r, t: backward(both(f), r, t),
    "backward of one result": lambda f, r, t: backward(last_only(f), r, t),
    "second derivative": lambda f, r, t: second_derivative(both(f), r, t),
    "jvp": lambda f, r, t: wt.func.jvp(lambda r, t: f(r, t)[::2], (r, t), (t, r))[1],
    "hessian": lambda f, r, t: [wt.func.hessian(both(f), 1)(r, t)],
    "vmap of grad": lambda f, r, t: wt.vmap(wt.func.grad(both(f), (0, 1)))(r, t),
    "grad of vmap": lambda f, r, t: wt.func.grad(both(wt.vmap(f)), (0, 1))(r, t),
    "compiled grad": lambda f, r, t: wt.compile(wt.func.grad(both(f), (0, 1)))(r, t),
    "backward through compile": lambda f, r, t: backward(wt.compile(both(f)), r, t),
    "backward through one compiled result": through_a_compiled_result,
    "mapped pullback": mapped_pullback_of_a_compiled_call,
}


@pytest.mark.parametrize("use", USES)
def test_it_matches_the_composition(use):
    r, t = wt.tensor(random_floats(3, 4)), wt.tensor(random_floats(3, 4, seed=1))
    for found, right in zip(USES[use](polar, r, t), USES[use](composed, r, t), strict=True):
        assert (found.dtype, found.requires_grad) == (right.dtype, right.requires_grad)
        assert_close(found.float(), right.float().numpy(), 1e-4)


def test_only_float_results_have_a_history():
    r = wt.ones(2, requires_grad=True)
    assert [each.requires_grad for each in polar(r, r)] == [True, False, True]
    with wt.no_grad():
        assert not any(each.requires_grad for each in polar(r, r))
