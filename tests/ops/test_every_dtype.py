"""The dtypes by name, their promotion, and the width that data and results get."""

import copy
import pickle

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import on_device

F = wt.nn.functional
NARROW = [wt.uint8, wt.int8, wt.int16, wt.float16, wt.bfloat16]
EVERY = [wt.bool, *NARROW, wt.int32, wt.int64, wt.float32]
over_narrow = pytest.mark.parametrize("dtype", NARROW, ids=str)


def dispatches(function):
    before = wt.counters().dispatches
    function()
    return wt.counters().dispatches - before


def test_python_ints_indices_and_integer_sums_are_int64():
    assert wt.long is wt.int64 is not wt.int32 and wt.iinfo(wt.long).bits == 64
    x, mask = wt.tensor([2.0, 1.0, 2.0]), wt.tensor([True, False])
    results = [
        *(wt.tensor(1), wt.arange(2), wt.full((1,), 1), wt.zeros(1, dtype=int), wt.LongTensor([1])),
        *(wt.randint(2, (1,)), wt.randperm(2), x.multinomial(1), wt.tril_indices(2, 2), x.long()),
        *(x.argmax(), x.sort().indices, x.nonzero(), *x.unique(True, True, True)[1:]),
        *(wt.searchsorted(x, x), wt.bincount([1]), wt.segment_argmax(x, [0, 0, 1]), F.one_hot([1])),
        *(mask.sum(), mask + 1, x.byte().sum(), x.int().cumsum(0), x.short().prod()),
    ]
    assert [result.dtype for result in results] == [wt.long] * len(results)
    assert wt.searchsorted(x, x, out_int32=True).dtype is wt.int32


@pytest.mark.parametrize("wrap", [lambda f: f, wt.compile], ids=["eager", "compiled"])
def test_the_key_of_an_edge_passes_int32(wrap):
    key = wrap(lambda row, col: row * 200_000 + col)
    rows = [
        wt.tensor([0, 199_999, 5]),
        wt.randint(199_990, 200_000, (7,)),
        wt.arange(200_000)[on_device([1, 199_999])],
        wt.arange(200_000.0).argmax()[None],
    ]
    for row in rows:
        assert key(row, row // 2).tolist() == [n * 200_000 + n // 2 for n in row.tolist()]
        assert key(row, row).max().item() > 2**35


@pytest.mark.parametrize("dtype", EVERY, ids=str)
def test_files_keep_their_width(dtype, tmp_path):
    x = wt.tensor([0, 1, dtype.highest], dtype)
    wt.save({"x": x}, tmp_path / "x.safetensors")
    loaded = wt.load(tmp_path / "x.safetensors")["x"]
    assert loaded.dtype is dtype and loaded.tolist() == [0, 1, dtype.highest]


@pytest.mark.parametrize("dtype", [*NARROW, wt.int32, wt.int64], ids=str)
def test_host_data_keeps_its_width(dtype):
    array = np.array([1, 2, 3], dtype.numpy)
    assert wt.tensor(array).dtype is wt.from_numpy(array).dtype is dtype
    assert wt.tensor(array).tolist() == [1, 2, 3]
    assert wt.tensor([1, 2, 3], dtype).numpy().dtype == array.dtype
    assert wt.tensor(np.zeros(1)).dtype is wt.float64


@pytest.mark.parametrize("dtype", [*NARROW, wt.int32, wt.int64], ids=str)
def test_copies_and_pickles_keep_their_dtype(dtype):
    x = wt.tensor([1, 2, 3], dtype)
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert twin.dtype is pickle.loads(pickle.dumps(dtype)) is dtype
        assert twin.tolist() == [1, 2, 3]


def test_conversion_methods_and_printing():
    x = wt.tensor([1.5, 3.0])
    assert [
        each.dtype for each in (x.byte(), x.char(), x.short(), x.half(), x.bfloat16())
    ] == NARROW
    assert repr(x.bfloat16()) == "tensor([1.5, 3. ], dtype=wgtensor.bfloat16)"
    assert repr(x.int()) == "tensor([1, 3], dtype=wgtensor.int32)"
    assert repr(x.long()) == "tensor([1, 3])"
    assert (f"{x.half()[0]:.2f}", x.bfloat16()[1].item()) == ("1.50", 3.0)


def test_promotion():
    def ones(dtype, shape=(1,)):
        return wt.ones(shape, dtype=dtype)

    assert (ones(wt.uint8) + ones(wt.int8)).dtype is wt.int16
    assert (ones(wt.float16) + ones(wt.bfloat16)).dtype is wt.float32
    assert (ones(wt.long) + ones(wt.float16)).dtype is wt.float16
    assert (ones(wt.int8) + ones(wt.long, ())).dtype is (ones(wt.int8) + 1).dtype is wt.int8
    assert (ones(wt.half) * ones(wt.float32, ())).dtype is (ones(wt.half) * 0.5).dtype is wt.half
    assert (ones(wt.long) * ones(wt.half, ())).dtype is wt.half
    assert (ones(wt.uint8) * 0.5).dtype is ones(wt.uint8).exp().dtype is wt.float32
    assert ones(wt.half).add_(ones(wt.float32)).dtype is wt.half
    with pytest.raises(TypeError, match="float16 result does not fit int64"):
        ones(wt.long).add_(ones(wt.half))


def test_a_number_keeps_its_precision_in_arithmetic_with_halves():
    x = wt.tensor([2.0**15], wt.half, requires_grad=True)
    y = x * 2.0**-30
    assert (y.item(), (x / 2.0**20).item()) == (2.0**-15, 2.0**-5)
    y.backward(wt.tensor([2.0**15]))
    assert x.grad.item() == 2.0**-15
    assert (wt.tensor([0.1], wt.half) == 0.1).item()


@pytest.mark.parametrize(("dtype", "number"), [(wt.uint8, 256), (wt.uint8, -1), (wt.int16, 2**15)])
def test_a_number_that_does_not_fit_is_refused(dtype, number):
    for make in (wt.tensor, lambda x, dtype: wt.full((1,), x, dtype=dtype)):
        with pytest.raises(OverflowError, match=f"{number} does not fit {dtype.name}"):
            make(number, dtype)


@pytest.mark.parametrize("dtype", [wt.float32, wt.float16, wt.bfloat16], ids=str)
def test_finfo(dtype):
    import ml_dtypes

    ours, theirs = wt.finfo(dtype), ml_dtypes.finfo(dtype.numpy)
    for name in ("bits", "eps", "max", "min", "tiny"):
        assert getattr(ours, name) == float(getattr(theirs, name))


def test_a_view_as_another_dtype_has_the_same_bytes():
    array = np.arange(-8, 8).reshape(2, 8) * 2**29
    for dtype in (wt.uint8, wt.int16, wt.float16, wt.int32):
        viewed = wt.tensor(array).view(dtype)
        assert viewed.numpy().tobytes() == array.tobytes()
        assert viewed.view(wt.long).tolist() == array.tolist()
    with pytest.raises(ValueError, match="last dim"):
        wt.zeros(3, dtype=wt.uint8).view(wt.int16)


@pytest.mark.parametrize("dtype", [wt.float16, wt.bfloat16], ids=str)
def test_rounding_keeps_draws_within_their_range(dtype):
    for draws, low, high in [
        (wt.rand(50_000, dtype=dtype), 0, 1),
        (wt.empty(50_000, dtype=dtype).uniform_(0.3, 0.7), 0.3, 0.7),
        (wt.randint(3000, 5000, (50_000,), dtype=dtype), 3000, 5000),
        (wt.nn.init.trunc_normal_(wt.empty(50_000, dtype=dtype), a=-0.1, b=0.1), -0.1, 0.1),
    ]:
        margin = (high - low) / 20
        assert draws.dtype is dtype
        assert low <= draws.min().item() < low + margin < high - margin < draws.max().item() < high


def test_statistics_of_halves_do_not_overflow_midway():
    x = wt.tensor([300.0, 500.0] * 100, wt.half)
    assert (x.mean().item(), x.std(correction=0).item()) == (400, 100)
    assert x[:2].norm().item() == pytest.approx(583, abs=0.5)
    assert F.layer_norm(x * 10, (200,))[:2].tolist() == [-1, 1]
    assert F.mse_loss(x[:1].expand(4), wt.tensor([0, 300, 300, 300], wt.half)).item() == 22496
    assert wt.segment_mean(x, [0] * 200).tolist() == [400]
    assert wt.segment_mean(wt.full((256,), 100, dtype=wt.int8), [0] * 256).tolist() == [100]


@pytest.mark.parametrize("wrap", [lambda f: f, wt.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("upload", [wt.tensor, on_device], ids=["uploaded", "computed"])
def test_a_reused_int64_index_costs_what_int32_does(wrap, upload):
    edges, x = np.random.default_rng(0).integers(0, 50, (2, 500)), wt.randn(50, 4)
    step = wrap(lambda x, edges: wt.zeros(50, 4).index_add_(0, edges[1], x[edges[0]]))
    long, short = upload(edges), upload(edges.astype(np.int32))
    assert long.dtype is wt.long and wt.equal(step(x, long), step(x, short))
    assert dispatches(lambda: step(x, long)) == dispatches(lambda: step(x, short))
    long[0] = short[0] = 7  # A write must drop what was cached.
    assert wt.equal(step(x, long), step(x, short))


def test_a_small_view_of_an_index_is_narrowed_alone():
    ids, x = wt.arange(2**18).flip(0).contiguous(), wt.arange(5.0)
    before = wt.memory.stats().active_bytes
    assert x.expand(2, 5).gather(1, ids[-3:].expand(2, 3)).tolist() == [[2, 1, 0]] * 2
    assert wt.memory.stats().active_bytes - before < 1024


@pytest.mark.parametrize("bad", [2**32, 2**32 + 1, -(2**32), 2**63 - 1])
def test_an_index_beyond_int32_is_out_of_range(bad):
    x = wt.arange(5.0)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        x[wt.tensor([0, bad])]
    ids = on_device([0, bad])
    for _ in range(2):
        with pytest.raises(IndexError, match="out of range"):
            x[ids].numpy()


def test_uint8_is_no_subscript():
    with pytest.raises(TypeError, match="mask or an index"):
        wt.zeros(2)[wt.tensor([1, 0], wt.uint8)]


def test_transforms_take_every_width():
    keys = wt.tensor([[2**40, 3, -(2**35)], [1, 2**33, 0]])
    assert wt.equal(wt.vmap(lambda row: row[row.argsort()])(keys), keys.sort().values)
    x = wt.tensor([[1.0, 2.0], [3.0, 4.0]], wt.bfloat16)

    def cubes(row):
        return (row**3).float().sum()

    gradient = wt.vmap(wt.func.grad(cubes))(x)
    assert gradient.dtype is wt.bfloat16 and gradient.tolist() == [[3, 12], [27, 48]]
    assert wt.func.hessian(cubes)(x[0]).tolist() == [[6, 0], [0, 12]]
    tangent = wt.func.jvp(wt.square, (x,), (x,))[1]
    assert tangent.dtype is wt.bfloat16 and tangent.tolist() == [[2, 8], [18, 32]]
    wt.compile(lambda x: (x * x, x.half() * 2))(x.requires_grad_())[1].sum().backward()
    assert x.grad.dtype is wt.bfloat16 and x.grad.tolist() == [[2, 2], [2, 2]]


def test_a_custom_gradient_takes_the_inputs_dtype():
    class Widen(wt.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.float())
        backward = staticmethod(lambda ctx, g: g * 2)

    x = wt.ones(1, dtype=wt.half, requires_grad=True)
    Widen.apply(x).backward()
    assert x.grad.dtype is wt.half and x.grad.tolist() == [2]


def test_a_kernel_written_for_32_bits_takes_and_gives_int64():
    body = "let on: u32 = mask[i]; atomicAdd(&counts[ids[i]], step * i32(on)); seen[i] = on * 7u;"
    count = wt.kernel(body, ["ids", "mask"], ["counts", "seen"], {"step": int}, atomic=["counts"])
    mask = wt.tensor([True, True, False, True, True])
    outputs = {"counts": ((2,), wt.long), "seen": mask, "threads": 5}
    counts, seen = count(wt.tensor([0, 1, 1, 1, 1]), mask, step=-2, **outputs)
    assert counts.dtype is wt.long and counts.tolist() == [-2, -6]
    assert seen.int().tolist() == [1, 1, 0, 1, 1]


@over_narrow
def test_a_kernel_sees_narrow_elements_as_words(dtype):
    double = wt.kernel("out[i] = x[i] * by;", ["x"], scalars={"by": dtype})
    x = wt.tensor([1, 2, 3], dtype)
    assert double(x, by=2, out=x).dtype is dtype and double(x, by=2, out=x).tolist() == [2, 4, 6]


def test_a_kernel_refuses_an_integer_that_it_cannot_see():
    same = wt.kernel("out[i] = x[i];", ["x"])
    x = wt.tensor([-(2**31), 2**31 - 1])
    assert same(x, out=x).tolist() == x.tolist()
    with pytest.raises(OverflowError, match="x holds an integer beyond int32"):
        same(x + 1, out=x).numpy()


def test_assert_close_knows_every_width():
    wt.testing.assert_close(wt.tensor([1.0], wt.half), wt.tensor([1.001], wt.half))
    with pytest.raises(AssertionError, match="float16, expected float32"):
        wt.testing.assert_close(wt.ones(1).half(), wt.ones(1))
    with pytest.raises(AssertionError, match="differ"):
        wt.testing.assert_close(wt.tensor([2**60]), wt.tensor([2**60 + 1]))
