"""wt.kernel on grids and in workgroups of two and three dims."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, counted, in_new_process, whole_numbers

IDS = "{0}[3u * i] = i32({1}.x); {0}[3u * i + 1u] = i32({1}.y); {0}[3u * i + 2u] = i32({1}.z);"


def places(threads):
    """Each thread's x, y and z, in the order of `i`."""
    x, y, z = (*threads, 1, 1)[:3]
    return np.indices((z, y, x))[::-1].reshape(3, -1).T


@pytest.mark.kernel
def test_each_thread_knows_its_place():
    body = IDS.format("ids", "global_id") + IDS.format("dims", "grid_dims")
    locate = wt.kernel(body, outputs=["ids", "dims"])
    for number, threads in enumerate([(7,), (5, 3), [4, 1, 9], (67, 3, 2), (3, 0)]):
        like = wt.zeros(np.prod(threads), 3, dtype=wt.int32)
        with counted() as cost:
            ids, dims = locate(ids=like, dims=like, threads=threads)
        assert_equal(ids, places(threads))
        assert_equal(dims, np.broadcast_to((*threads, 1, 1)[:3], like.shape))
        assert not number or not cost.pipelines


@pytest.mark.kernel
@pytest.mark.parametrize("tile", [(3,), (4, 2), (3, 2, 5)])
def test_workgroups_tile_the_grid(tile):
    body = IDS.format("groups", "workgroup_id") + IDS.format("members", "local_id")
    body += "counts[2u * i] = i32(workgroup_index); counts[2u * i + 1u] = i32(local_index);"
    locate = wt.kernel(body, outputs=["groups", "members", "counts"], workgroup_size=tile)
    threads, sizes = (12, 6, 10), np.array((*tile, 1, 1)[:3])
    vectors, pairs = ((720, 3), wt.int32), ((720, 2), wt.int32)
    groups, members, counts = locate(groups=vectors, members=vectors, counts=pairs, threads=threads)
    expected = np.divmod(places(threads), sizes)
    assert_equal(groups, expected[0])
    assert_equal(members, expected[1])
    for column, (ids, dims) in enumerate(zip(expected, (threads // sizes, sizes))):
        assert_equal(counts[:, column], np.ravel_multi_index(ids.T, dims, order="F"))


def flip_tiles(x):
    """Transposes each tile of 4 by 4. Tint must find the barrier's condition uniform."""
    body = """
    tile[local_id.y][local_id.x] = x[i];
    if workgroup_id.y < grid_dims.y { workgroupBarrier(); }
    out[i] = tile[local_id.x][local_id.y];
    """
    header = "var<workgroup> tile: array<array<f32, 4>, 4>;"
    flip = wt.kernel(body, ["x"], header=header, workgroup_size=(4, 4))
    return flip(x, out=x, threads=x.shape[::-1])


def with_flipped_tiles(data):
    *batch, rows, columns = data.shape
    return data.reshape(*batch, rows // 4, 4, columns // 4, 4).swapaxes(-1, -3).reshape(data.shape)


@pytest.mark.kernel
def test_tiles_share_memory_under_vmap_and_compile_at_changing_sizes():
    mapped = wt.compile(wt.vmap(flip_tiles))
    for rows in range(4, 28, 4):
        data = whole_numbers(3, rows, 32 - rows)
        assert_equal(flip_tiles(wt.tensor(data[0])), with_flipped_tiles(data[0]))
        assert_equal(mapped(wt.tensor(data)), with_flipped_tiles(data))


@in_new_process(WGTENSOR_MAX_BINDING=str(2**15))
def test_a_grid_past_the_binding_limit_runs_by_rows_of_tiles():
    data = whole_numbers(100, 300)
    assert_equal(flip_tiles(wt.tensor(data)), with_flipped_tiles(data))
    with pytest.raises(wt.OutOfMemoryError, match="binding limit"):
        flip_tiles(wt.ones(4, 4000).cumsum(1))


def test_bad_grids():
    tiled, x = wt.kernel("", workgroup_size=(4, 2)), wt.zeros(8)
    for message, call in [
        (r"threads=\(8, 4\)", lambda: tiled(out=x, threads=(5, 3))),
        (r"threads=\(4, 2\)", lambda: tiled(out=x, threads=(4,))),
        ("along y", lambda: tiled(out=x)),
        ("1 to 3", lambda: tiled(out=x, threads=(4, 2, 1, 1))),
        ("-2", lambda: tiled(out=x, threads=(4, -2))),
        ("1 to 3", lambda: wt.kernel("", workgroup_size=())),
        ("at most 256", lambda: wt.kernel("", workgroup_size=(16, 17))),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(wt.OutOfMemoryError, match="limit"):
        tiled(out=x, threads=(2**16, 2**16))
