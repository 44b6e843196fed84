"""Smaller weights, and tensors past WebGPU's default limits, in a page."""

import numpy as np
import pytest
from playwright.sync_api import Error

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.browser.support import TUNINGS, assert_matches, exported, loaded
from tests.sharing.test_export_contents import shipped
from tests.sharing.test_export_weights import lower_the_limits, normal, restored

IDS = {0: "ids"}
# The device has the default limits, and the page notes the size of each buffer that it makes.
_LOAD_ON_A_DEFAULT_DEVICE = """async (tuning) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const create = device.createBuffer.bind(device);
    globalThis.sizes = [];
    device.createBuffer = (options) => (sizes.push(options.size), create(options));
    await globalThis.run?.destroy();
    const version = Math.random(), weights = `model.safetensors?${version}`;
    const { load } = await import(`./model.js?${version}`);
    globalThis.run = await load({ device, weights, tuning });
    return [device.limits.maxStorageBufferBindingSize, device.limits.maxBufferSize];
}"""
_CALL = "async (ids) => (await run(Int32Array.from(ids))).map((x) => [...x])"


def layers(ids, table, left, filters, shift):
    rows = table[ids]
    hidden = (left @ rows.T).T + shift[ids % 2].sum(1, keepdim=True) + (shift * rows.sum()).mean()
    bags = F.embedding_bag(ids[:, None].expand(-1, 2), table, mode="sum")
    return hidden @ table.T, bags, F.conv1d(rows[..., None], filters)


@pytest.mark.parametrize("weights", ["float16", "int8"])
def test_the_page_has_the_files_weights_and_the_reported_error(weights, page, tmp_path):
    shapes = {"table": (70, 32), "left": (32, 32), "filters": (36, 32, 1), "shift": (2, 512)}
    tensors = {name: wt.tensor(normal(*shape) / 8) for name, shape in shapes.items()}
    table, left, filters, shift = tensors.values()
    example = wt.arange(20) * 3
    report = wt.export(
        lambda ids: layers(ids, table, left, filters, shift), example, tmp_path, weights=weights
    )
    assert [x.dtype.name for x in report.tensors].count(weights) == 4 - (weights == "int8")
    stored = [wt.tensor(restored(shipped(tmp_path), name)) for name in shapes]
    for tuning in TUNINGS:
        found = loaded(page, tmp_path, tuning)(example)
        assert_matches(found, layers(example, *stored))
    gaps = [abs(x - y.numpy()).max() for x, y in zip(found, layers(example, **tensors))]
    assert [x.absolute for x in report.errors] == pytest.approx(gaps, rel=2e-2)


@pytest.mark.parametrize("weights", ["float16", "int8"])
def test_weights_stay_small_in_the_page_at_any_size(weights, page, tmp_path):
    table = wt.tensor(normal(512, 256) / 16)

    def function(ids):
        return table[ids] @ table.T

    example = wt.tensor([1, 2], dtype=wt.int32)
    wt.export(function, example, tmp_path, dynamic_shapes=IDS, weights=weights)
    stored = restored(shipped(tmp_path), "table")
    for tuning in TUNINGS:
        page.evaluate(_LOAD_ON_A_DEFAULT_DEVICE, tuning)
        for ids in ([], [511, 0]):
            (found,) = page.evaluate(_CALL, ids)
            assert_matches([np.array(found)], (stored[ids] @ stored.T).ravel())
        assert max(page.evaluate("sizes")) < 4 * table.numel()


def uses_of(table, wide, cube):
    def function(ids):
        rows = table[ids]
        scores = rows @ table.T
        return (
            scores @ table,
            table[5::3].flip(0) @ rows.T,
            rows + table[126:130].sum(0) * table[699],
            F.embedding_bag(
                ids.unsqueeze(1).abs(),
                table,
                None,
                mode="sum",
                per_sample_weights=rows.narrow(1, 0, 1),
            ),
            wide[ids % 32],
            cube[ids % 40, ids % 16],
            (rows.sum(0).expand(40, 1, 32) @ cube.mT)[:, 0],
        )

    return function


@pytest.mark.parametrize(("shapes", "weights"), [(None, "int8"), (IDS, None)], ids=["fixed", "any"])
def test_shards_serve_gathers_bags_and_products(shapes, weights, page, tmp_path, monkeypatch):
    lower_the_limits(monkeypatch)
    # int8 holds these exactly, and their sums are exact in any order.
    values = np.sign(normal(700, 32)) * 127 / 128
    table, wide, cube = map(wt.tensor, (values, values.T.copy(), values[:640].reshape(40, 16, 32)))
    function, ids = uses_of(table, wide, cube), wt.tensor([0, 127, 128, 512, 699, -1, -699])
    run = exported(page, tmp_path, function, ids, dynamic_shapes=shapes, weights=weights)
    assert sum(".shard0" in name for name in shipped(tmp_path)) == 3
    for found, expected in zip(run(ids), function(ids), strict=True):
        np.testing.assert_allclose(found, expected.numpy(), 0, 1e-5 * expected.abs().max().item())
    for bad in (700, -701):
        with pytest.raises(Error, match=f"index {bad} is out of range.* 700"):
            run(wt.tensor([bad] * 7))


def test_a_tied_table_past_256_mib_runs_on_a_device_with_the_default_limits(page, tmp_path):
    rows, width = 2**16 + 1000, 1024
    column = np.arange(rows, dtype=np.float32) % 1009 - 500
    row = np.arange(width, dtype=np.float32) % 3
    table = wt.tensor(column)[:, None] + wt.tensor(row)

    def function(ids):
        found = table[ids]
        return found, (found % 2) @ table.T

    report = wt.export(function, wt.tensor([0], dtype=wt.int32), tmp_path, dynamic_shapes=IDS)
    assert [(x.shape, x.nbytes) for x in report.tensors] == [((rows, width), 4 * rows * width)]
    assert page.evaluate(_LOAD_ON_A_DEFAULT_DEVICE, "software") == [2**27, 2**28]
    ids = [2**15 - 1, 2**15, rows - 1]
    looked_up, scores = page.evaluate(_CALL, ids)
    found = column[ids, None] + row
    np.testing.assert_array_equal(looked_up, found.ravel())
    expected = np.outer((found % 2).sum(1), column) + ((found % 2) @ row)[:, None]
    np.testing.assert_array_equal(scores, expected.ravel())
    with pytest.raises(Error, match=f"index {rows} is out of range"):
        page.evaluate(_CALL, [rows])
    (tmp_path / "model.safetensors").unlink()  # pytest keeps its last runs' folders.
