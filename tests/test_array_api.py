"""The array API's namespace against NumPy's, and the libraries that use it."""

import os
import subprocess
import sys

import einops
import numpy as np
import pytest

import wgtensor as wt

DATA = {
    "x": np.float32([[3, -1, 3], [0.5, np.nan, -2]]),
    "m": np.float32([[2, 1], [1, 3]]),
    "i": np.int32([2, -1, 2, 0]),
    "z": np.complex64([1 + 2j, -1j, 1 + 2j]),
}
CALLS = """
    xp.add(xp.astype(i, xp.int8), xp.asarray(300, dtype=xp.int32))
    xp.arange(5, 2)
    xp.eye(2, 3, k=1, dtype=xp.int32)
    xp.linspace(0, 1, 4, endpoint=False, dtype=xp.float32)
    xp.meshgrid(i, i[:2])
    xp.clip(xp.astype(i, xp.int8), -1000, 1)
    xp.sign(x)
    xp.round(z / 4)
    xp.signbit(xp.remainder(m * 0, -2))
    xp.concat([m, x], axis=None)
    xp.expand_dims(m, axis=(0, -1))
    xp.squeeze(m[None, :1], axis=(0, 1))
    xp.flip(x)
    xp.roll(x, 1, axis=(0, 1))
    xp.take(x, i, axis=1)
    xp.take_along_axis(x, xp.reshape(i, (2, 2)), axis=1)
    xp.sum(m, axis=())
    xp.max(m, axis=0, keepdims=True)
    xp.var(m)
    xp.count_nonzero(i, keepdims=True)
    xp.cumulative_prod(i, include_initial=True)
    xp.sort(i)
    xp.unique_all(i)
    xp.unique_counts(z)
    xp.nonzero(m > 1)
    xp.vecdot(z, z)
    xp.linalg.solve(xp.stack([m, m]), m)
    xp.linalg.trace(x, offset=1)
    xp.fft.rfftn(m, axes=(0,))
""".strip().splitlines()


@pytest.mark.parametrize("call", [call.strip() for call in CALLS])
def test_functions_give_what_numpys_do(call):
    found = eval(call, {"xp": wt.array_api} | {name: wt.tensor(x) for name, x in DATA.items()})
    expected = eval(call, {"xp": np} | DATA)
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for ours, theirs in pairs:
        assert isinstance(ours, wt.Tensor)
        np.testing.assert_allclose(ours.numpy(), theirs, 1e-6, strict=True)


def test_dtypes_are_described_as_the_standard_says():
    xp = wt.ones(1).__array_namespace__(api_version="2025.12")
    assert xp.result_type(xp.int8, xp.uint8, 1) is xp.int16
    assert xp.result_type(xp.float64, 1j) is xp.complex128
    assert xp.can_cast(xp.float32, xp.complex128) and not xp.can_cast(xp.float64, xp.complex64)
    assert xp.finfo(xp.complex128).dtype is xp.float64
    assert list(xp.__array_namespace_info__().dtypes(kind="unsigned integer")) == ["uint8"]


def test_what_cannot_be_done_is_refused_by_name():
    xp, x = wt.array_api, wt.ones(2, 3)
    with pytest.raises(ValueError, match="^reshape: .* is no view"):
        xp.reshape(x.T, (6,), copy=False)
    with pytest.raises(ValueError, match="^asarray: copy=False"):
        xp.asarray(x, dtype=xp.int32, copy=False)
    with pytest.raises(ValueError, match="^squeeze: "):
        xp.squeeze(x, axis=0)
    with pytest.raises(IndexError, match="^max: "):
        xp.max(x, axis=2)
    with pytest.raises(ValueError, match="version '2099.12'"):
        x.__array_namespace__(api_version="2099.12")


def test_there_is_one_device():
    x = wt.ones(2)
    assert x.to_device(wt.array_api.__array_namespace_info__().default_device()) is x
    with pytest.raises(ValueError, match="^to_device: unknown device"):
        x.to_device("tpu")


def test_size_is_a_number_and_a_method():
    x = wt.ones(2, 3)
    assert (x.size, x.size + 1, x.size(), x.size(-1), wt.Tensor.size(x, 0)) == (6, 7, (2, 3), 3, 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: einops.rearrange(x, "a (b c) -> c (a b)", c=2),
        lambda x: einops.rearrange([x, x], "n a b -> a (n b)"),
        lambda x: einops.reduce(x, "a (b c) -> c", "max", c=2),
        lambda x: einops.reduce(x, "a b -> b a", "mean"),
        lambda x: einops.repeat(x, "a b -> n a (b m)", n=2, m=3),
        lambda x: einops.einsum(x, x, "a b, c b -> a c"),
        lambda x: einops.unpack(einops.pack([x, x[:, 0]], "a *")[0], [[1], [-1]], "a *")[1],
    ],
)
def test_einops_takes_tensors(call):
    data = np.arange(12, dtype=np.float32).reshape(3, 4)
    x = wt.tensor(data, requires_grad=True)
    assert call(x).requires_grad
    np.testing.assert_array_equal(call(x).numpy(), call(data), strict=True)


ESTIMATORS = """
import numpy as np, wgtensor as wt
import einops, sklearn
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

assert einops.rearrange(wt.ones(2, 3), "a b -> b a").shape == (3, 2)  # Imported after wgtensor.
sklearn.set_config(array_api_dispatch=True)
rng = np.random.default_rng(0)
x, y = rng.standard_normal((40, 5)) * np.arange(1, 6), rng.standard_normal(40)
for run in (
    lambda x, y: PCA(3, svd_solver="full").fit_transform(x),
    lambda x, y: Ridge(solver="svd").fit(x, y).predict(x),
):
    found = run(wt.tensor(x), wt.tensor(y))
    assert isinstance(found, wt.Tensor)
    np.testing.assert_allclose(found.numpy(), run(x, y), atol=1e-11, strict=True)
"""


@pytest.mark.slow
def test_scikit_learn_fits_on_the_device():
    """SciPy reads its switch as it is imported, so this needs a process of its own."""
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-c", ESTIMATORS], env=environment, check=True)
