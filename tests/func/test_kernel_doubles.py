"""A user's kernel on float64 and complex tensors."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import QUICK, in_new_process


def check_product(dtype):
    x = (np.arange(24).reshape(2, 12) / 7).view(dtype.numpy)
    body = f"out[i] = mul_{dtype.wgsl}(x[i], by); last[0] = x[x_size];"
    scaled = wt.kernel(body, ["x"], ["out", "last"], {"by": dtype})

    def call(row):
        return scaled(row, by=0.1, out=row, last=((1,), dtype))

    for out, last in (call(wt.tensor(x)), wt.vmap(call)(wt.tensor(x))):
        np.testing.assert_array_equal(out.numpy(), x * 0.1, strict=True)
        assert not last.any()


@pytest.mark.parametrize("dtype", [wt.float64, wt.complex128], ids=str)
def test_the_body_calls_the_librarys_functions(dtype):
    check_product(dtype)


@in_new_process(WGTENSOR_MAX_BINDING="64", **QUICK)
def test_past_the_binding_limit():
    x = (np.arange(24).reshape(2, 12) / 7).view(np.complex128)
    twice = wt.kernel("out[i] = add_c128(x[i], x[i]);", ["x"])
    found = wt.vmap(lambda row: twice(row, out=row))(wt.tensor(x))
    np.testing.assert_array_equal(found.numpy(), 2 * x)


def test_a_body_written_for_float32_is_refused():
    """It would compile, and add the words as integers."""
    x = wt.ones(2, dtype=wt.float64)
    with pytest.raises(TypeError, match="sees float64 as raw vec2<u32>"):
        wt.kernel("out[i] = x[i] + x[i];", ["x"])(x, out=x)
    with pytest.raises(TypeError, match=r"atomic output out .* not float64"):
        wt.kernel("atomicAdd(&out[0], 1.0);", atomic=["out"])(out=x)
