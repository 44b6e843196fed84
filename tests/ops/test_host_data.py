"""Data on its way in from the host and back out."""

import copy
import operator
import pickle

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, bits, floats, leaf, tensor32

GRID = np.arange(24).reshape(2, 3, 4) - 5

each_constructor = pytest.mark.parametrize("make", ["tensor", "as_tensor", "from_numpy"])


def read_only(array):
    array = array.copy()
    array.setflags(write=False)
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "plain": lambda a: a,
    "fortran": np.asfortranarray,
    "negative strides": lambda a: a[::-1, :, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "read-only": read_only,
    "misaligned": misaligned,
    "0-d": lambda a: a[1, 1, 1, ...],
    "empty": lambda a: a[:, :0],
}


@each_constructor
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_numpy_form(make, form):
    for dtype in ("f4", "f8", "c8", "c16", "i4", "i8", "?"):
        array = form((GRID * (1 - 2j) if dtype[0] == "c" else GRID).astype(dtype))
        found = getattr(wt, make)(array).numpy()
        np.testing.assert_array_equal(found, array.astype(dtype), strict=True)


@each_constructor
def test_memory_mapped_array(make, tmp_path):
    np.save(tmp_path / "grid.npy", GRID)
    assert_matches(getattr(wt, make)(np.load(tmp_path / "grid.npy", mmap_mode="r")), GRID)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        *[(each, each) for each in ("f2", "f4", "f8", "c8", "c16", "i1", "i2", "i4", "i8", "u1")],
        *[("g", "f8"), ("G", "c16"), ("u2", "i4"), ("u4", "i8"), ("u8", "i8")],
    ],
)
def test_host_dtypes_are_kept_or_become_the_nearest_there_is(given, kept):
    array = np.array([0, 1, 127], given)
    for data in (array, array[2], array.astype(f">{given}")):
        found = wt.tensor(data).numpy()
        assert found.dtype == kept and found.tolist() == data.tolist()


@pytest.mark.parametrize(
    "values", [True, 3, 2.5, [True, False], [[1, 2], [3, 4]], [1, 2.5], (1, True), [], [[], []]]
)
def test_lists_and_scalars(values):
    assert_matches(wt.tensor(values), np.array(values), tolerance=0)


@each_constructor
def test_both_directions_copy(make):
    array = np.ones(3, np.float32)
    x = getattr(wt, make)(array)
    array[0] = 5
    x.numpy()[1] = 6
    x[2] = 7
    assert_equals(x, [1, 1, 7])
    assert array.tolist() == [5, 1, 1]


def test_tensor_of_a_tensor_is_a_copy_without_history():
    x = leaf([1, 2])
    y = wt.tensor(x)
    y[0] = 5
    assert not y.requires_grad
    assert_equals(x, [1, 2])


@pytest.mark.parametrize("dtype", [wt.int32, wt.int64], ids=str)
def test_the_ends_of_an_integer_dtype_survive(dtype):
    ends = [dtype.lowest, dtype.highest, 2**24 + 1]
    assert wt.tensor(ends, dtype).tolist() == ends
    assert wt.tensor(np.array(ends, np.int64), dtype).tolist() == ends


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        *[(x, None) for x in (2**63, [0, -(2**63) - 1], [2**70], np.array([2**63], np.uint64))],
        *[(x, wt.int32) for x in (2**31, [0, -(2**31) - 1], np.array([2**31], np.uint32))],
    ],
    ids=str,
)
def test_integer_outside_its_dtype_is_refused(values, dtype):
    with pytest.raises(OverflowError, match=str(np.asarray(values, object).flat[-1])):
        wt.tensor(values, dtype)


@pytest.mark.parametrize("dtype", [wt.int32, wt.int64], ids=str)
def test_integer_operand_outside_the_dtype_is_refused(dtype):
    with pytest.raises(OverflowError):
        wt.tensor([1], dtype) + (dtype.highest + 1)
    assert_equals(floats([0]) + 2**31, [2**31])


@pytest.mark.parametrize("values", [["one"], None, np.array([{}])], ids=repr)
def test_other_host_types_are_refused(values):
    with pytest.raises(TypeError):
        wt.tensor(values)


def test_ragged_list_and_rank_nine_are_refused():
    with pytest.raises(ValueError):
        wt.tensor([[1, 2], [3]])
    with pytest.raises(ValueError, match="8"):
        wt.tensor(np.zeros((1,) * 9))


def test_asking_for_another_dtype_names_those_there_are():
    x = wt.ones(1)
    for ask in (lambda: wt.tensor([1], dtype=np.uint64), lambda: x.to(np.uint16)):
        with pytest.raises(TypeError) as raised:
            ask()
        assert all(name in str(raised.value) for name in ("float32", "int32", "bool"))


def test_long_is_the_index_type():
    assert wt.long is wt.int64
    assert wt.tensor([1.5], dtype=wt.long).tolist() == [1]
    assert wt.ones(1).long().dtype is wt.int64


@pytest.mark.kernel
def test_moving_data_keeps_every_bit():
    # A NaN with a payload, a denormal, negative zero and both infinities.
    patterns = np.array([0x7FC12345, 0x00000001, 0x80000000, 0x7F800000, 0xFF800000, 7], np.uint32)
    array = patterns.view(np.float32)
    x, order = wt.tensor(array), [5, 0, 4, 1, 3, 2]
    everywhere = wt.ones(6, dtype=wt.bool)
    assert bits(x) == array.tobytes()
    assert bits(x.view(2, 3).T.contiguous()) == array.reshape(2, 3).T.tobytes()
    assert bits(x[order]) == array[order].tobytes()
    assert bits(wt.cat([x, x.flip(0)])) == np.concatenate([array, array[::-1]]).tobytes()
    assert bits(wt.zeros(6).index_copy(0, wt.tensor(order), x[order])) == array.tobytes()
    assert bits(wt.where(everywhere, x, 0)) == bits(x[everywhere]) == array.tobytes()
    assert x.view(wt.int32).tolist() == patterns.view(np.int32).tolist()


def test_python_values_have_python_types():
    for value in (True, 7, 2.5):
        assert type(wt.tensor([[value]]).item()) is type(value)
        assert wt.tensor(value).tolist() == value
        assert wt.tensor([[value]]).tolist() == [[value]]
    x = wt.tensor([2.5])
    assert (float(x), int(x), bool(x), f"{x[0]:.2f}") == (2.5, 2, True, "2.50")
    assert "abc"[operator.index(wt.tensor(1))] == "b"


@pytest.mark.parametrize("read", [wt.Tensor.item, float, int, bool])
def test_one_value_from_many_is_refused(read):
    for size in (0, 2):
        with pytest.raises((ValueError, RuntimeError), match=str(size)):
            read(wt.ones(size))


def test_asarray():
    x = wt.tensor(GRID).permute(2, 0, 1)
    np.testing.assert_array_equal(np.asarray(x), GRID.transpose(2, 0, 1))
    assert np.asarray(x).dtype == np.int64
    assert np.asarray(x, np.float64).dtype == np.float64


def test_len_and_iteration():
    x = wt.tensor(GRID)
    assert len(x) == 2
    assert [row.tolist() for row in x] == GRID.tolist()
    assert (x.shape, x.size(), x.size(-1), x.ndim, x.dim()) == ((2, 3, 4), (2, 3, 4), 4, 3, 3)
    assert x.numel() == 24
    for use in (len, list):
        with pytest.raises(TypeError):
            use(wt.tensor(1))


def test_lists_and_arrays_work_as_operands_on_either_side():
    x = floats([1, 2, 3])
    for other in ([10, 20, 30], np.float32([10, 20, 30])):
        assert_equals(x + other, [11, 22, 33])
        assert_equals(other - x, [9, 18, 27])
    assert_equals(np.float64(2) * x, [2, 4, 6])
    assert_equals(np.ones((1, 3), np.float32) @ x, [6])
    assert_equals(x[np.int64(1)], 2)
    assert_equals(x[[True, False, True]], [1, 3])
    assert_equals(x[np.array([2, 0], np.uint16)], [3, 1])


def test_device_arguments_of_ported_code_are_accepted():
    x = floats([1, 2])
    assert_equals(x.cpu(), [1, 2])
    assert_equals(x.cuda(), [1, 2])
    assert_equals(x.to(x.device), [1, 2])
    assert_equals(wt.ones(2, device=x.device) + wt.tensor([1, 2], device=x.device), [2, 3])
    assert x.to(wt.int32).dtype is x.to(x.device, wt.int32).dtype is wt.int32


def test_repr_shows_values_and_what_is_not_the_default():
    assert repr(floats([1.5, 2.5])) == "tensor([1.5, 2.5])"
    assert "requires_grad=True" in repr(leaf([1]))
    assert "[1, 2]" in repr(wt.tensor([1, 2]))
    assert "(0, 3)" in repr(wt.zeros(0, 3))
    assert "nan" in repr(floats([np.nan]))
    assert len(repr(wt.zeros(1000, 1000))) < 1000


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickle_and_deepcopy(duplicate):
    for array in (GRID, GRID / 2, GRID > 0, np.array(2.5), np.zeros((0, 3))):
        original = tensor32(array)[..., None]
        twin = duplicate(original)
        original.zero_()
        assert_matches(twin, array[..., None], tolerance=0)
    parameter = leaf([1, 2])
    first, second = duplicate([parameter, parameter])
    assert first is second
    assert first.requires_grad
    assert first.is_leaf
    assert duplicate(wt.float32) is wt.float32


def test_empty_has_the_shape_and_dtype_asked_for():
    like = wt.ones(2, 3, dtype=wt.int32)
    for x in (wt.empty(2, 3, dtype=wt.int32), wt.empty_like(like), like.new_empty((2, 3))):
        assert_matches(x.fill_(4), np.full((2, 3), 4, np.int32))


def test_new_tensor_takes_the_dtype_of_its_model():
    assert_matches(wt.ones(1).new_tensor([1, 2]), [1.0, 2.0])


def test_older_spellings_of_a_dtype():
    assert_matches(wt.FloatTensor([1, 2]), [1.0, 2.0])
    assert_matches(wt.LongTensor([2**24 + 1]), [2**24 + 1])
    assert_matches(floats([1.5]).type(wt.long), [1])


def test_limits_and_constants():
    assert wt.get_default_dtype() is wt.float32
    for name in ("eps", "min", "max", "tiny"):
        assert getattr(wt.finfo(wt.float32), name) == getattr(np.finfo(np.float32), name)
    assert (wt.iinfo(wt.long).min, wt.iinfo(wt.long).max) == (-(2**63), 2**63 - 1)
    np.testing.assert_equal([wt.e, wt.pi, wt.inf, wt.nan], [np.e, np.pi, np.inf, np.nan])


def test_questions_about_a_tensor():
    x = wt.ones(2, 3)
    assert isinstance(x.shape, wt.Size)
    assert x.element_size() == 4
    assert x.nelement() == wt.numel(x) == x.shape.numel() == 6
    assert (wt.is_tensor(x), wt.is_tensor(GRID)) == (True, False)
    assert (wt.is_floating_point(x), x.int().is_floating_point()) == (True, False)
    assert wt.broadcast_shapes((3, 1), (4,), ()) == (3, 4)


def test_equal_and_allclose_give_python_booleans():
    x = floats([1, 2])
    assert wt.equal(x, x.clone()) is wt.allclose(x, x + 1e-6) is True
    assert x.equal(x + 1e-6) is x.equal(x[None]) is x.allclose(x + 1e-3) is False
    nans = floats([np.nan])
    assert (nans.equal(nans), nans.allclose(nans, equal_nan=True)) == (False, True)
