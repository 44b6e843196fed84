"""float64 and complex numbers on their way in from the host and back out."""

import array
import copy
import pickle
from collections import deque

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F

THIRD = 1 / 3
WIDE = [wt.float64, wt.complex64, wt.complex128]


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda: THIRD, wt.float32),
        (lambda: [[1, THIRD], (True, 2)], wt.float32),
        (lambda: [THIRD, 10**23], wt.float32),
        (lambda: deque([THIRD]), wt.float32),
        (lambda: [range(2), [THIRD, 1]], wt.float32),
        (lambda: [np.float32(1), THIRD], wt.float32),
        (lambda: [np.float32([1]), np.int64([2])], wt.float32),
        (lambda: [wt.tensor(1.5), wt.tensor(2)], wt.float32),
        (lambda: np.float64(THIRD), wt.float64),
        (lambda: [[1.0, 2.0], [3, np.float64(THIRD)]], wt.float64),
        (lambda: [[1.0], np.array([THIRD])], wt.float64),
        (lambda: [wt.ones(1), wt.tensor([THIRD], wt.float64)], wt.float64),
        (lambda: [1, wt.tensor(THIRD, wt.float64)], wt.float64),
        (lambda: array.array("d", [THIRD]), wt.float64),
        (lambda: THIRD * 1j, wt.complex64),
        (lambda: [THIRD, 1j], wt.complex64),
        (lambda: [np.complex64(1j), THIRD], wt.complex64),
        (lambda: [wt.tensor(1j), 2], wt.complex64),
        (lambda: np.complex128(THIRD * 1j), wt.complex128),
        (lambda: [1j, np.float64(THIRD)], wt.complex128),
        (lambda: [wt.tensor(THIRD * 1j, wt.complex128)], wt.complex128),
    ],
)
def test_data_is_double_only_if_part_of_it_is_typed_so(make, dtype):
    expected = np.asarray(make()).astype(dtype.numpy)
    np.testing.assert_array_equal(wt.tensor(make()).numpy(), expected, strict=True)


def test_python_numbers_keep_every_bit_in_a_double_dtype():
    assert wt.tensor([THIRD, 2**70], wt.float64).tolist() == [THIRD, 2.0**70]
    assert wt.tensor([THIRD * 1j], wt.complex128).tolist() == [THIRD * 1j]
    assert (wt.zeros(1, dtype=wt.float64) + THIRD).tolist() == [THIRD]


def test_an_array_promotes_as_a_tensor_and_a_scalar_as_a_number():
    x = wt.ones(1)
    assert (x * np.array([THIRD])).tolist() == (np.array([THIRD]) * x).tolist() == [THIRD]
    assert (x * np.float64(THIRD)).dtype is (np.float64(THIRD) * x).dtype is wt.float32


def test_a_product_or_a_scatter_converts_an_array():
    x, thirds = wt.ones(1), np.array([THIRD])
    for result in (x @ thirds, thirds @ x, x.index_copy(0, [0], thirds)):
        assert result.item() == np.float32(THIRD).item()


def test_an_imaginary_part_is_never_dropped():
    for call in (lambda: wt.tensor([1j], wt.float64), lambda: float(wt.tensor(1j))):
        with pytest.raises(TypeError, match="complex"):
            call()


def test_a_complex_tensor_cannot_take_its_absolute_value():
    with pytest.raises(TypeError, match="^abs_: needs real numbers"):
        wt.tensor([3 + 4j]).abs_()


def test_conversion_methods():
    x = wt.tensor([1.5])
    assert [each.dtype for each in (x.double(), x.cfloat(), x.cdouble())] == WIDE
    assert x.double().tolist() == x.cfloat().tolist() == x.cdouble().tolist() == [1.5]


def test_python_values():
    x, z = wt.tensor(THIRD, wt.float64), wt.tensor(1 + THIRD * 1j, wt.complex128)
    assert x.item() == float(x) == complex(x) == THIRD
    assert z.item() == complex(z) == z.tolist() == 1 + THIRD * 1j
    assert (f"{x}", f"{z:.2f}", bool(wt.tensor(1j))) == (str(THIRD), "1.00+0.33j", True)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_text_gives_the_tensor_back(dtype):
    values = np.array([THIRD, 0.1 + 0.2, -1e-30, 1e30]) * (1 - 7j if dtype.is_complex else 1)
    for x in (wt.tensor(each, dtype) for each in (values, values[:2], values[1], values[:0])):
        again = eval(repr(x), {"tensor": wt.tensor, "wgtensor": wt})
        np.testing.assert_array_equal(again.numpy(), x.numpy(), strict=True)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_copies_and_pickles(dtype):
    x = wt.tensor([THIRD * 1j if dtype.is_complex else THIRD], dtype, requires_grad=True)
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert twin.dtype is pickle.loads(pickle.dumps(dtype)) is dtype
        assert twin.tolist() == x.tolist() and twin.requires_grad


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_finfo_is_that_of_the_parts(dtype):
    ours, theirs = wt.finfo(dtype), np.finfo(dtype.numpy)
    for name in ("bits", "eps", "max", "min", "tiny", "dtype"):
        assert getattr(ours, name) == getattr(theirs, name)


def test_a_state_takes_the_modules_dtype_unless_it_is_assigned():
    layer, state = wt.nn.Linear(1, 1, bias=False), {"weight": np.array([[THIRD]])}
    layer.load_state_dict(state)
    assert layer.weight.item() == np.float32(THIRD).item()
    with pytest.raises(ValueError, match="'weight' is complex128 in the state but real"):
        layer.load_state_dict({"weight": np.array([[1j]])})
    layer.load_state_dict(state, assign=True)
    assert layer.weight.item() == THIRD


@pytest.mark.parametrize(
    "call",
    [
        F.mse_loss,
        F.binary_cross_entropy,
        F.cross_entropy,
        F.cosine_similarity,
        wt.cdist,
        lambda x, given: F.binary_cross_entropy_with_logits(x, given, given, pos_weight=given),
        lambda x, given: F.layer_norm(x, (2,), given[0], given[0]),
    ],
)
def test_a_list_beside_a_double_keeps_its_digits(call):
    x, numbers = wt.tensor([[0.3, 0.6]], wt.float64), [[0.1, 0.9]]
    assert call(x, numbers).tolist() == call(x, wt.tensor(numbers, wt.float64)).tolist()


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = mul_f64(a, a) + x[min(i, i + 1)];",
        "out[i] += mul_f64(a, x[i]);",
        "out[i] = sqrt_f64(a * 2u);",
    ],
)
def test_a_kernel_may_not_use_an_operator_on_raw_words(body):
    x = wt.tensor([4.0, 9.0], wt.float64)
    with pytest.raises(TypeError, match="the body sees float64 as raw"):
        wt.kernel(body, ["x"], scalars={"a": wt.float64})(x, a=2.0, out=x)


def test_a_kernel_may_use_operators_on_subscripts_and_conversions():
    body = "out[i] = mul_f64(x[1 - i], to_float64_f32(2.0 * to_float32_f64(x[i]) + 1.0));"
    x = wt.tensor([4.0, 9.0], wt.float64)
    assert wt.kernel(body, ["x"])(x, out=x).tolist() == [81, 76]
