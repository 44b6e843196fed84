"""The exported module's interface and errors."""

import shutil

import pytest
from playwright.sync_api import Error

import wgtensor as wt
from tests.browser.support import assert_matches, exported
from tests.sharing.test_export_files import killed_exports

LOAD = "async () => { await (await import('./model.js')).load() }"


@pytest.fixture
def counter(page, tmp_path):
    counts = wt.zeros(4)

    def count(ids):
        return counts.index_add_(0, ids, wt.ones(2))

    return exported(page, tmp_path, count, wt.tensor([0, 1]))


def test_bad_input_is_an_error_that_leaves_the_state_alone(page, counter):
    for call, message in [
        ("run()", "TypeError: the model takes 1 inputs, not 0"),
        (
            "run(new Int32Array(3))",
            r'"ids" \(input 0\) needs 2 elements, not 3: its shape is \[2\]',
        ),
        (
            "run(new Float32Array(2))",
            "type BigInt64Array, Int32Array or GPUBuffer, not Float32Array",
        ),
        ("run([0, 1])", "not Array"),
        ("run(Int32Array.of(1, 7))", "RangeError: index_add_: index 7 is out of range .* size 4"),
    ]:
        with pytest.raises(Error, match=message):
            page.evaluate(call)
    assert_matches(counter(wt.tensor([3, 3])), wt.tensor([0.0, 0.0, 0.0, 2.0]))
    with pytest.raises(Error, match="has been destroyed"):
        page.evaluate("run.destroy().then(() => run(new Int32Array(2)))")


def test_calls_at_once_keep_their_order_and_their_inputs(page, counter):
    found = page.evaluate("""async () => {
        const ids = new Int32Array(2);
        const calls = [0, 9, 2].map((id) => run(ids.fill(id)));
        return (await Promise.allSettled(calls)).map((x) => x.value ? [...x.value[0]] : null);
    }""")
    assert found == [[2, 0, 0, 0], None, [2, 0, 2, 0]]


def test_buffers_on_the_callers_device(page, tmp_path):
    wt.export(lambda x: x * 2, wt.ones(2), tmp_path)
    found = page.evaluate("""async () => {
        const newDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();
        const [device, other] = [await newDevice(), await newDevice()];
        const run = await (await import('./model.js')).load({ device });
        const shape = { size: 8, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST };
        const buffer = device.createBuffer(shape);
        device.queue.writeBuffer(buffer, 0, Float32Array.of(1, 3));
        const [twice] = await run.toBuffers(buffer);
        const problem = await run(other.createBuffer(shape)).catch((error) => error.message);
        return [twice instanceof GPUBuffer, [...(await run(twice))[0]], problem.split(":")[0]];
    }""")
    assert found == [True, [4, 12], "WebGPU refused the model's work"]


@pytest.mark.parametrize("gpu", ["undefined", "{ requestAdapter: async () => null }"])
def test_a_browser_without_webgpu(page, tmp_path, gpu):
    wt.export(wt.neg, wt.ones(1), tmp_path)
    page.evaluate(f"void Object.defineProperty(navigator, 'gpu', {{ value: {gpu} }})")
    with pytest.raises(Error, match="WebGPU is not available here"):
        page.evaluate(LOAD)


def test_wrong_or_missing_weights(page, tmp_path):
    weights = tmp_path / "model.safetensors"
    wt.export(wt.nn.Linear(2, 2), wt.ones(2), tmp_path)
    wt.export(wt.nn.Linear(2, 2), wt.ones(2), tmp_path / "other")
    for spoil, message in [
        (lambda: weights.write_bytes(weights.read_bytes()[:-4]), "weights are damaged"),
        (lambda: shutil.copy(tmp_path / "other" / weights.name, weights), "of another model"),
        (weights.unlink, "cannot fetch the weights from .*: 404"),
    ]:
        spoil()
        page.route("**/*", lambda route: route.continue_())  # This turns off the cache.
        with pytest.raises(Error, match=message):
            page.evaluate(LOAD)


def test_names_stay_data(page, tmp_path):
    names = [
        '"+(globalThis[`hit`]=1)+"',
        "</script>\n\u2028*/`${1}`\\",
        "__metadata__",
        "constructor",
    ]

    class Counters(wt.nn.Module):
        def forward(self, x):
            return [buffer.add_(x) for buffer in self.buffers()]

    model = Counters()
    for name in names:
        model.register_buffer(name, wt.zeros(1))
    exported(page, tmp_path, model, wt.ones(1))(wt.ones(1))
    found = page.evaluate("async () => [globalThis.hit ?? 0, ...(await run.state()).keys()]")
    assert found == [0, *names[:2], "__metadata__.1", "constructor"]
    assert "</script>" not in (tmp_path / "model.js").read_text()


def test_an_export_that_is_killed_at_any_step_leaves_one_that_runs(page, tmp_path, monkeypatch):
    call = """async (folder) => {
        const run = await (await import(`./${folder}/model.js`)).load();
        return [...(await run(new Float32Array(run.inputs[0].shape[0])))[0]];
    }"""
    found = [page.evaluate(call, each.name) for each in killed_exports(tmp_path, monkeypatch)]
    old = found.count([0, 1])
    assert 0 < old < len(found) and found[old:] == [[0, 1, 2]] * (len(found) - old)
