import numpy as np
import pytest

import wgtensor as wt


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "c8", "c16", "i8", "i4", "i2", "i1", "u1", "bool"]
)
def test_numpy_both_ways(dtype):
    array = np.arange(12).reshape(3, 4).astype(dtype)
    for view in (array, array.T, array[::-1, 1::2], array[:0], array[1, 2, ...]):
        x = wt.from_dlpack(view)
        np.testing.assert_array_equal(np.from_dlpack(x), view, strict=True)


def test_neither_side_sees_the_others_writes():
    array = np.ones(2, np.float32)
    x = wt.from_dlpack(array)
    back = np.from_dlpack(x)
    array[0] = 5
    assert x.add_(1).tolist() == [2, 2] and back.tolist() == [1, 1]


def test_a_capsule_of_bfloat16_serves_once():
    capsule = wt.tensor([1.5, -3e30], dtype=wt.bfloat16).__dlpack__()
    x = wt.from_dlpack(capsule)
    assert x.dtype is wt.bfloat16 and x.tolist() == pytest.approx([1.5, -3e30], rel=2**-8)
    with pytest.raises(ValueError, match="used already"):
        wt.from_dlpack(capsule)


def test_refusals():
    for attempt, kind, message in [
        (lambda: wt.from_dlpack([1.0]), TypeError, "list does not support DLPack"),
        (lambda: wt.ones(1).__dlpack__(copy=False), BufferError, "cop"),
        (lambda: wt.ones(1).__dlpack__(dl_device=(2, 0)), BufferError, "host"),
    ]:
        with pytest.raises(kind, match=message):
            attempt()


def test_an_old_numpy_is_offered_no_capsule_that_it_cannot_read(monkeypatch):
    class Producer:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, max_version):
            assert max_version is None
            return np.ones(2, np.float32).__dlpack__()

    monkeypatch.setattr(np, "__version__", "2.0.2")
    assert wt.from_dlpack(Producer()).tolist() == [1, 1]
