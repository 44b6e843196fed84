"""wt.kernel: a user's WGSL as a function on tensors."""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops import layouts
from tests.ops.compare import assert_equals, assert_matches, floats, leaf, tensor32

GRID = np.arange(12.0).reshape(3, 4)


@pytest.fixture(scope="module")
def axpy():
    body = "out[i] = alpha * x[i] + y[i];"
    return wt.kernel(body, inputs=["x", "y"], outputs=["out"], scalars={"alpha": float})


@pytest.fixture(scope="module")
def histogram():
    body = "if (ids[i] < i32(counts_size)) { atomicAdd(&counts[ids[i]], 1); }"
    return wt.kernel(body, inputs=["ids"], outputs=["counts"], atomic=["counts"])


@pytest.fixture(scope="module")
def mirror():
    return wt.kernel("out[i] = x[x_size - 1u - i];", inputs=["x"], outputs=["out"])


@pytest.mark.kernel
@pytest.mark.parametrize("layout", layouts.LAYOUTS)
def test_inputs_are_row_major_whatever_their_layout(axpy, layout):
    held = layout(GRID)
    x = held.view(tensor32(held.base))
    out = axpy(x, y=floats(GRID), alpha=-2.0, out=((3, 4), wt.float32))
    assert_matches(out, GRID - 2 * held.view(held.base))


def test_one_tensor_may_be_every_input_and_the_model_for_the_output(axpy):
    x = floats(GRID)
    assert_equals(axpy(x, x, alpha=2, out=x), 3 * GRID)
    assert_equals(x, GRID)


def test_0d_and_empty(axpy):
    for x in (floats(2), wt.zeros(0, 3)):
        assert_equals(axpy(x, x, alpha=2, out=x), 3 * x.numpy())


@pytest.mark.kernel
def test_several_outputs_of_every_dtype_and_a_header():
    split = wt.kernel(
        "whole[i] = i32(x[i]) + shift; odd[i] = is_odd(x[i]) & keep[i];",
        inputs=["x", "keep"],
        outputs=["whole", "odd"],
        scalars={"shift": int},
        header="fn is_odd(x: f32) -> u32 { return u32(x) % 2u; }",
    )
    x, keep = floats([1, 2, 3]), wt.tensor([True, True, False])
    whole, odd = split(x, keep, shift=-(2**24) - 2, whole=((3,), wt.int32), odd=keep)
    assert_matches(whole, np.int32([-1, 0, 1]) - 2**24)
    assert_matches(odd, [True, False, False])


def test_same_kernel_on_another_dtype(mirror):
    for x in (floats([1, 2]), wt.tensor([2**24 + 1, 2]), wt.tensor([True, False])):
        assert_matches(mirror(x, out=x), x.numpy()[::-1], tolerance=0)


def test_outputs_start_as_zeros(axpy):
    x = wt.ones(5)
    assert_equals(axpy(x, x, alpha=1, out=x, threads=2), [2, 2, 0, 0, 0])
    assert_equals(axpy(x, x, alpha=1, out=x, threads=0), [0] * 5)


@pytest.mark.kernel
def test_atomic_output(histogram):
    ids = np.random.default_rng(0).integers(0, 7, 10_000)
    counts = histogram(wt.tensor(ids), counts=((7,), wt.int32), threads=len(ids))
    assert_matches(counts, np.bincount(ids).astype(np.int32))


@pytest.mark.kernel
def test_every_thread_runs_once_past_the_largest_one_dimensional_grid():
    mark = wt.kernel("out[i] += i32(i) + 1;", inputs=[], outputs=["out"])
    count = 65_535 * 256 + 299
    out = mark(out=((count,), wt.int32)).numpy()
    assert np.array_equal(out, np.arange(1, count + 1, dtype=np.int32))


def test_new_sizes_and_scalars_need_no_new_pipeline_and_no_read(axpy):
    def call(x, alpha):
        return axpy(x, x, alpha=alpha, out=x)

    small, large = floats(np.ones(8)), floats(np.ones(800))
    call(small, 1)
    before = wt.counters()
    out = call(large, 7)
    after = wt.counters()
    assert (after.pipelines, after.readbacks) == (before.pipelines, before.readbacks)
    assert_equals(out, np.full(800, 8))


def test_under_vmap_each_entry_has_its_own_elements_and_sizes(axpy, mirror, histogram):
    x = floats(GRID)
    assert_equals(wt.vmap(lambda x: mirror(x, out=x), 1)(x), GRID.T[:, ::-1])
    nested = wt.vmap(lambda a: wt.vmap(lambda b: axpy(a, b, alpha=10, out=a))(x[:2]))(x)
    assert_equals(nested, 10 * GRID[:, None] + GRID[:2])
    count = wt.vmap(lambda ids: histogram(ids, counts=((2,), wt.int32), threads=3))
    assert_equals(count(wt.tensor([[0, 0, 2], [1, 0, 1]])), [[2, 0], [1, 2]])


def test_compiled(axpy):
    step = wt.compile(lambda x: axpy(x + 1, x, alpha=2, out=x) * 2)
    for x in (GRID, -GRID):
        assert_equals(step(floats(x)), 6 * x + 4)
    assert step.captures == 1


def test_gradient_through_a_function(mirror):
    class Mirror(wt.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return mirror(x, out=x)

        @staticmethod
        def backward(ctx, upstream):
            return Mirror.apply(upstream)

    def loss(x):
        return (Mirror.apply(x) * floats([1, -2, 3, 5])).sum()

    x = leaf(GRID[0])
    loss(x).backward()
    assert_equals(x.grad, [5, 3, -2, 1])
    assert_equals(wt.vmap(wt.func.grad(loss))(floats(GRID)), [[5, 3, -2, 1]] * 3)


def test_gradient_without_a_function_is_an_error_not_a_zero(mirror):
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match="Function"):
        (mirror(x, out=x) + x).sum().backward()


@pytest.mark.parametrize(
    "line", ["out[i] = x[i] +* 2.0;", "out[i] = missing(x[i]);", "out[i] = vec2f(x[i]);"]
)
def test_wgsl_error_shows_the_users_line(line, mirror):
    x = floats([1, 2])
    with pytest.raises(ValueError, match="broken") as raised:
        body = f"let fine = 1.0;\n{line}"
        wt.kernel(body, inputs=["x"], outputs=["out"], name="broken")(x, out=x)
    assert line in str(raised.value)
    assert "line 2" in str(raised.value)
    assert_equals(mirror(x, out=x), [2, 1])


def test_bad_calls(axpy, histogram):
    x = wt.ones(2)
    for error, word, call in [
        (TypeError, "y", lambda: axpy(x, alpha=1, out=x)),
        (TypeError, "alpha", lambda: axpy(x, x, out=x)),
        (TypeError, "out", lambda: axpy(x, x, alpha=1)),
        (TypeError, "beta", lambda: axpy(x, x, alpha=1, beta=2, out=x)),
        (ValueError, "-1", lambda: axpy(x, x, alpha=1, out=x, threads=-1)),
        (ValueError, "-1", lambda: axpy(x, x, alpha=1, out=((-1,), wt.float32))),
        (TypeError, "int32", lambda: histogram(x.int(), counts=x.bool())),
        (wt.OutOfMemoryError, "", lambda: axpy(x, x, alpha=1, out=((10**12,), wt.float32))),
    ]:
        with pytest.raises(error, match=word or None):
            call()


@pytest.mark.parametrize(
    "names",
    [
        {"inputs": ["x"], "outputs": []},
        {"inputs": ["x"], "outputs": ["x"]},
        {"inputs": ["two words"], "outputs": ["out"]},
        {"inputs": ["x"], "outputs": ["out"], "atomic": ["x"]},
    ],
)
def test_bad_names(names):
    with pytest.raises(ValueError, match="kernel"):
        wt.kernel("", **names)


COUNTING = "var n = 0.0; for (var k = 0; k < turns[i]; k++) { n = sqrt(n * n) + 1.0; } out[i] = n;"
MODES = {"eager": lambda f: f, "compiled": wt.compile, "mapped": wt.vmap}


@pytest.mark.kernel
@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_long_loop_gives_its_result_or_an_error(mode):
    count = wt.kernel(COUNTING, ["turns"], name="count")
    call = mode(lambda turns: count(turns, out=(turns.shape, wt.float32)))
    assert_equals(call(wt.tensor([[30_000], [5]])).round(), [[30_000], [5]])
    try:
        found = call(wt.tensor([[5], [100_003]])).numpy()
    except RuntimeError as problem:
        assert str(problem).startswith("count: the driver ended the kernel's loops early")
    else:
        np.testing.assert_allclose(found, [[5], [100_003]], rtol=1e-2)


def block_sums(size):
    """The loop's length comes from a scalar, which Tint must know to be uniform."""
    body = """
    shares[local_index] = x[i];
    for (var width = u32(widest); width > 0u; width /= 2u) {
        workgroupBarrier();
        if local_index < width && local_index + width < SIZE {
            shares[local_index] += shares[local_index + width];
        }
    }
    if local_index == 0u { out[workgroup_index] = shares[0]; }
    """
    header = f"const SIZE = {size}u; var<workgroup> shares: array<f32, SIZE>;"
    add = wt.kernel(body, ["x"], scalars={"widest": int}, header=header, workgroup_size=size)

    def call(x):
        groups = -(-len(x) // size)
        return add(x, widest=128, out=((groups,), wt.float32), threads=groups * size)

    return call


@pytest.mark.kernel
@pytest.mark.parametrize("size", [24, 256])
def test_workgroups_share_memory(size):
    data, sums = np.arange(2000.0).reshape(2, 1000), block_sums(size)
    expected = np.add.reduceat(data, range(0, 1000, size), axis=1)
    assert_equals(sums(floats(data[0])), expected[0])
    assert_equals(wt.compile(wt.vmap(sums))(floats(data)), expected)


@pytest.mark.kernel
def test_workgroup_memory_starts_as_zeros():
    body = """
    atomicAdd(&bins[local_index % 2u][2], 1);
    atomicAdd(&total, 1u);
    if local_index == 0u { plain += 1; }
    workgroupBarrier();
    out[i] = atomicLoad(&bins[1][2]) + i32(atomicLoad(&total)) + plain;
    """
    header = """
    var<workgroup> bins: array<array<atomic<i32>, 3>, 2>;
    var<workgroup> total: atomic<u32>;
    var<workgroup> plain: i32;
    """
    count = wt.kernel(body, header=header, workgroup_size=8)
    assert_equals(count(out=((800,), wt.int32)), [4 + 8 + 1] * 800)


def test_cooperation_needs_whole_workgroups_of_a_stated_size():
    for options in ({}, {"workgroup_size": 0}, {"workgroup_size": 257}):
        with pytest.raises(ValueError, match="workgroup_size"):
            wt.kernel("workgroupBarrier();", **options)
    with pytest.raises(ValueError, match="workgroup_size"):
        wt.kernel("", header="var<workgroup> shared_sum: f32;")
    with pytest.raises(ValueError, match="threads=16"):
        wt.kernel("workgroupBarrier();", workgroup_size=8)(out=wt.zeros(9))
