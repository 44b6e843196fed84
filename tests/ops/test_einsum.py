"""einsum against NumPy's."""

import numpy as np
import pytest

import wgtensor as wt

EQUATIONS = {
    "ij,jk->ik": [(2, 3), (3, 4)],
    "bhqd, bhkd -> bhqk": [(2, 3, 4, 5), (2, 3, 2, 5)],
    "ba": [(2, 3)],
    "aB,Bc,Z": [(2, 3), (3, 4), (2,)],
    "ii": [(3, 3)],
    "iiji->ji": [(2, 2, 3, 2)],
    "i,j->ji": [(2,), (3,)],
    "ij,ij->i": [(2, 3), (1, 3)],
    "ij,jk->ki": [(2, 1), (3, 4)],
    "ij,kl->": [(2, 3), (4, 2)],
    ",i->i": [(), (3,)],
    "...ij,...jk": [(2, 1, 2, 3), (4, 3, 2)],
    "i...j->j...": [(2, 3, 4, 2)],
    "ab,bc,cd,da->": [(2, 3), (3, 4), (4, 5), (5, 2)],
    "bi,oij,bj->bo": [(2, 3), (4, 3, 5), (2, 5)],
    "ik,kj->ij": [(2, 0), (0, 3)],
    "ik,kj->ji": [(0, 2), (2, 3)],
}
# These sum one operand on its own, which widens integers, as in PyTorch.
WITH_A_SUM = ("ii", "ij,jk->ki", "ij,kl->", "i...j->j...")


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("equation", EQUATIONS)
def test_equals_numpy(equation, dtype):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-4, 5, shape).astype(dtype) for shape in EQUATIONS[equation]]
    result = wt.einsum(equation, *map(wt.tensor, arrays)).numpy()
    kept = np.int64 if dtype is np.int32 and equation in WITH_A_SUM else dtype
    np.testing.assert_array_equal(result, np.einsum(equation, *arrays).astype(kept), strict=True)


def test_other_ways_to_call():
    x = wt.tensor([[1.0, 2.0], [3.0, 4.0]])
    assert wt.einsum("ij,jk", [x, x]).tolist() == [[7, 10], [15, 22]]
    assert wt.einsum(x, [0, 1], x, [1, 2], [2, 0]).tolist() == [[7, 15], [10, 22]]
    assert wt.einsum(x, [..., 30], x, [..., 30]).tolist() == [5, 25]
    assert wt.einsum("ij->", x).item() == 10
    assert wt.einsum("...->", x).item() == 10


def test_a_computed_result_is_row_major():
    x = wt.ones(2, 3, 4)
    assert wt.einsum("ijk,ijl->lki", x, x).is_contiguous()
    assert wt.einsum("ijk->ki", x).is_contiguous()


def test_a_chain_is_ordered_to_avoid_a_large_intermediate():
    tall, wide, vector = wt.randn(2000, 2), wt.randn(2, 2000), wt.randn(2000)
    wt.memory.reset_peak()
    before = wt.memory.stats().active_bytes
    wt.einsum("ij,jk,k->i", tall, wide, vector)
    assert wt.memory.stats().peak_bytes - before < 2000 * 2000


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("ij,jk", [(2, 3)], "has 2 operands, but got 1"),
        ("ijk", [(2, 3)], r"'ijk' does not fit the shape \(2, 3\)"),
        ("i", [(2, 3)], r"'i' does not fit the shape \(2, 3\)"),
        ("ij,jk", [(2, 3), (4, 2)], "'j' has both size 3 and size 4"),
        ("ii", [(2, 3)], "repeated label 'i' has sizes 2 and 3"),
        ("ij->k", [(2, 3)], "output label 'k'"),
        ("ij->ii", [(2, 3)], "output label 'i'"),
        ("i1", [(2, 3)], "must be letters"),
        ("...i...", [(2, 3)], "at most one"),
    ],
)
def test_bad_equations(equation, shapes, message):
    with pytest.raises(ValueError, match=f"einsum: .*{message}"):
        wt.einsum(equation, *map(wt.zeros, shapes))


def test_mixed_dtypes_are_refused():
    with pytest.raises(TypeError, match="einsum: operands must be numbers of one dtype"):
        wt.einsum("i,i", wt.ones(2), wt.tensor([1, 2]))
