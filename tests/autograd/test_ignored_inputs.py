"""An input that an op overwrites whole, or makes no use of, gets zeros and not None."""

import pytest

import wgtensor as wt
import wgtensor.nn.functional as F


def assigned(key):
    def assign(y, s):
        y[key] = s
        return y

    return assign


OPS = {
    "y[:] = s": assigned(slice(None)),
    "y[...] = s": assigned(...),
    "y[::-1] = s": assigned(slice(None, None, -1)),
    "y[[0, 1, 2]] = s": assigned([0, 1, 2]),
    "copy_": lambda y, s: y.copy_(s),
    "fill_": lambda y, s: y.fill_(2.0),
    "fill": lambda y, s: wt.fill(y, 2.0),
    "slice_scatter": wt.slice_scatter,
    "select_scatter": lambda y, s: wt.select_scatter(y[None], s, 0, 0),
    "diagonal_scatter": lambda y, s: wt.diagonal_scatter(y[:1, None], s[:1]),
    "as_strided_scatter": lambda y, s: wt.as_strided_scatter(y, s, (3,), (1,)),
    "index_put": lambda y, s: wt.index_put(y, (None,), s),
    "addmm with beta=0": lambda y, s: wt.addmm(y, s[None, :1], s[None], beta=0),
    "cat of an empty piece": lambda y, s: wt.cat([y[:0], s]),
    "cat of empty pieces only": lambda y, s: wt.cat([s[:0], y[:0]]),
    "pad that crops all": lambda y, s: F.pad(y, (-3, 2)),
}
MODES = {
    "eager": lambda f: f,
    "compiled": wt.compile,
    "mapped": lambda f: lambda x, s: wt.vmap(f)(x[None], s[None]),
    "source mapped too": lambda f: lambda x, s: wt.vmap(f)(x.expand(2, 3), s.expand(2, 3)),
}


@pytest.mark.parametrize("source_is_tracked", [False, True])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", OPS)
def test_gradient_is_zeros(name, mode, source_is_tracked):
    x = wt.tensor([1.0, 2.0, 3.0], requires_grad=True)
    s = wt.tensor([4.0, 5.0, 6.0], requires_grad=source_is_tracked)
    function = MODES[mode](lambda x, s: OPS[name](x * 2, s))
    result = function(x, s)
    result.sum().backward()
    assert x.grad.tolist() == [0, 0, 0]
    assert wt.equal(result, function(x.detach(), s.detach()))


def test_the_source_keeps_its_own_gradient():
    x, s = wt.ones(2, requires_grad=True), wt.ones(2, requires_grad=True)
    wt.slice_scatter(x, s).backward(wt.tensor([3.0, 4.0]))
    assert (x.grad.tolist(), s.grad.tolist()) == ([0, 0], [3, 4])
