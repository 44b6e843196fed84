"""Parts, conjugates and pairs are views: they share writes and gradients, and copy little."""

import numpy as np
import pytest

import wgtensor as wt

VALUES = np.arange(12.0).reshape(3, 4) + 1j * np.arange(12.0, 0, -1).reshape(3, 4)
MODES = {
    "eager": lambda f: f,
    "compiled": wt.compile,
    "mapped": lambda f: lambda *args: wt.vmap(f)(*[x[None] for x in args])[0],
}
over_modes = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def pairs(z):
    return np.stack([z.real, z.imag], -1)


# Each view, and the values that it shows.
VIEWS = {
    "real": (wt.real, np.real),
    "imag of a slice": (lambda z: z[1:, ::2].imag, lambda z: z[1:, ::2].imag),
    "row of real": (lambda z: z.T.real[1], lambda z: z.T.real[1]),
    "conj": (wt.conj, np.conj),
    "transposed conj": (lambda z: z[1:].conj().T, lambda z: z[1:].conj().T),
    "row of mH": (lambda z: z.mH[2], lambda z: z.conj().T[2]),
    "twice conj": (lambda z: z.H.adjoint(), lambda z: z),
    "negative": (lambda z: z.conj().imag[1], lambda z: -z.imag[1]),
    "pairs": (lambda z: wt.view_as_real(z.T)[1:], lambda z: pairs(z.T)[1:]),
    "pairs of conj": (lambda z: wt.view_as_real(z.conj())[0], lambda z: pairs(z.conj())[0]),
    "and back": (lambda z: wt.view_as_complex(wt.view_as_real(z)[:, 1]), lambda z: z[:, 1]),
    "across pairs": (
        lambda z: wt.view_as_real(z).view(-1)[1::3],
        lambda z: pairs(z).reshape(-1)[1::3],
    ),
}
over_views = pytest.mark.parametrize(("view", "shown"), VIEWS.values(), ids=VIEWS)


def share(shown):
    """1 for each real and imaginary part that the view shows, as a complex array."""
    units = np.eye(12).reshape(12, 3, 4)
    real, imag = (np.array([shown(x * unit).any() for x in units]) for unit in (1 + 0j, 1j))
    return (real + 1j * imag).reshape(3, 4)


def by_parts(a, b):
    return a.real * b.real + 1j * a.imag * b.imag


def dispatches(function):
    before = wt.counters().dispatches
    function()
    return wt.counters().dispatches - before


@over_modes
@over_views
def test_writes_go_both_ways(view, shown, mode):
    def write(z):
        seen = view(z)
        before = seen.clone()
        z.add_(1 - 2j)
        seen.mul_(3)
        return before

    z = wt.tensor(VALUES, wt.complex64)
    outside = view(z)
    assert outside.tolist() == mode(write)(z).tolist() == shown(VALUES).tolist()
    expected = by_parts(VALUES + 1 - 2j, 1 + 1j + 2 * share(shown))
    assert z.tolist() == expected.tolist() and outside.tolist() == shown(expected).tolist()


@over_modes
@over_views
def test_gradients_pass_through_reads_and_writes(view, shown, mode):
    def loss(z, scale):
        own = z.clone()
        earlier = view(own)
        view(own).mul_(scale)
        return (earlier * earlier.conj()).real.sum() + own.imag.sum()

    z, scale = wt.tensor(VALUES, wt.complex64, requires_grad=True), wt.tensor(3.0).requires_grad_()
    mode(loss)(z, scale).backward()
    part = share(shown)
    assert z.grad.tolist() == (18 * by_parts(VALUES, part) + 1j * (1 + 2 * part.imag)).tolist()
    squares = (shown(VALUES) * shown(VALUES).conj()).real.sum()
    assert scale.grad.item() == 6 * squares + by_parts(VALUES, part).imag.sum()


@over_modes
@pytest.mark.parametrize("dtype", [wt.float32, wt.float64], ids=str)
def test_real_tensors_as_complex_ones(dtype, mode):
    def write(x):
        z = wt.view_as_complex(x[2:6].view(2, 2))
        z[0] = 1j
        z.conj().imag[1] = 9
        x[4] += 1
        return z.clone()

    x = wt.arange(7, dtype=dtype)  # Of an odd size, which is no row of complex numbers.
    assert mode(write)(x).tolist() == [1j, 5 - 9j] and x.tolist() == [0, 1, 0, 1, 5, -9, 6]


def test_setters_and_bits():
    z = wt.zeros(2, dtype=wt.complex128)
    z.real, z.imag = wt.tensor([1, 2]), 0.1
    z.imag[1] *= 10
    z.real += 1
    z.view(wt.float64)[0] = 7
    assert z.tolist() == z.view(wt.int32).view(wt.complex128).tolist() == [7 + 0.1j, 3 + 1j]
    z.data = z.conj()
    assert z.tolist() == [7 - 0.1j, 3 - 1j]


def test_flags_and_strides_are_pytorchs():
    z = wt.tensor(VALUES, wt.complex64)
    assert z.real.stride() == (8, 2) and z[1].imag.storage_offset() == 9
    assert z.mH.is_conj() and not z.mH.mH.is_conj() and not z.mH.resolve_conj().is_conj()
    assert z.conj().imag.is_neg() and not z.conj().imag.resolve_neg().is_neg()
    assert z.resolve_conj() is z.resolve_neg() is z
    x = z.real
    assert x.real is x.conj() is x and not x.is_conj()
    z.conj().resolve_conj().zero_()
    assert z.conj().as_strided((2,), (5,)).tolist() == VALUES.conj().diagonal()[:2].tolist()


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)], ids=str)
def test_small_and_constant_tensors(shape):
    for z in (wt.full(shape, 1 + 2j), wt.full(shape, 1 + 2j) * 1):
        expected = np.full(shape, 1 - 2j)
        assert z.conj().imag.tolist() == expected.imag.tolist()
        assert wt.view_as_complex(wt.view_as_real(z).clone()).conj().tolist() == expected.tolist()
        z.imag.neg_()
        assert z.tolist() == expected.tolist()


def test_single_strided_elements_share_a_compiled_kernel():
    zs = [wt.tensor([complex(n, -n)]) for n in range(16)]
    doubled = wt.compile(lambda zs: [z.imag * 2 for z in zs])(zs)
    assert [x.item() for x in doubled] == [-2 * n for n in range(16)]


def test_bad_views_raise():
    x, z = wt.zeros(4, 4), wt.zeros(2, 2, 2, dtype=wt.complex64)
    for bad in (x, x[:2].T, x[:, 1:3], x.view(-1)[:9].view(3, 3)[:, :2]):
        with pytest.raises(ValueError, match="^view_as_complex: "):
            wt.view_as_complex(bad)
    for view in (wt.imag, wt.view_as_real, lambda x: wt.view_as_complex(x[:, :2].half())):
        with pytest.raises(TypeError, match="needs"):
            view(x)
    with pytest.raises(ValueError, match="^H: needs a matrix"):
        z.H  # noqa: B018
    with pytest.raises(RuntimeError, match="expanded"):
        z[:1].expand(2, 2, 2).conj().imag.zero_()
    with pytest.raises(RuntimeError, match="leaf"):
        z.requires_grad_().real.zero_()


def test_a_view_can_be_a_leaf_or_keep_its_gradient():
    x = wt.tensor([[3.0, 4.0]])
    z = wt.view_as_complex(x).requires_grad_()
    imag = z.conj().imag
    imag.retain_grad()
    (imag * imag).sum().backward()
    assert imag.grad.tolist() == [-8] and z.grad.tolist() == [8j] and not x.requires_grad
    wt.optim.SGD([z], 0.25).step()
    assert x.tolist() == [[3, 2]]
    with wt.no_grad():
        assert not z.real.requires_grad


def test_a_write_does_not_reach_a_copy():
    z = wt.tensor(VALUES, wt.complex64) * 1
    for view in (wt.real, wt.conj, wt.view_as_real):
        seen = view(z)
        copy, before = seen.clone(), seen.tolist()
        seen[0, 0] += 1
        seen.index_add_(0, wt.tensor([1]), seen[:1].clone())
        assert copy.tolist() == before != seen.tolist()


@pytest.mark.parametrize("requires_grad", [False, True])
def test_parts_are_free_and_a_conjugate_is_one_copy(requires_grad):
    z = wt.tensor(VALUES, wt.complex64, requires_grad=requires_grad)
    x = wt.tensor(pairs(VALUES), requires_grad=requires_grad)
    for view in (z.T[1:].real, z.imag, wt.view_as_real(z.T), wt.view_as_complex(x[1:])):
        assert dispatches(view.neg) == 1
    product = dispatches(lambda: z.mT @ z)
    assert dispatches(lambda: z.mH @ z) == dispatches(lambda: z.conj().T @ z) == product + 1
    if not requires_grad:
        assert dispatches(lambda: wt.compile(lambda z: (z * z).real + (z * z).conj().imag)(z)) == 1


@pytest.mark.parametrize("view", [wt.imag, wt.conj, wt.view_as_real])
def test_one_row_of_a_view_costs_one_row(view):
    z = wt.zeros(512, 512, dtype=wt.complex64) + 1j
    seen = view(z)
    wt.synchronize()
    wt.memory.reset_peak()
    before = wt.memory.stats().active_bytes
    seen[3] += 1
    seen[4] = seen[3]
    assert wt.memory.stats().peak_bytes - before < 2**16
    assert z[4].tolist() == z[3].tolist() != z[5].tolist()
