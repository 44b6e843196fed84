"""The exported module's interface and errors."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import Error

import wgtensor as wt
from scripts import drivers, npm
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


@pytest.fixture
def tally(page, tmp_path):
    """It has state, a read, work that is done once, and an input that nothing needs."""
    counts, groups = wt.zeros(4), wt.tensor([1, 0, 1])

    def count(x, ids, spare):
        counts.index_add_(0, ids, wt.ones(len(ids)))
        kept = x[x > 0]
        return {"kept": kept, "sums": wt.segment_sum(kept.sum() + counts[:3], groups, 2)}

    examples, shapes = (wt.ones(3), wt.tensor([0, 1]), wt.ones(5)), [{0: x} for x in "abc"]
    exported(page, tmp_path, count, *examples, dynamic_shapes=shapes)
    page.evaluate("""() => {
        globalThis.call = (x, ids) => run({ x: Float32Array.from(x), ids: Int32Array.from(ids) });
        globalThis.shown = (turn) => turn.then((all) => all.map((x) => [...x]), (x) => x.message);
    }""")


def test_calls_of_other_sizes_and_a_reset_take_turns(page, tally):
    found = page.evaluate("""() => Promise.all([
        call([1, -1, 2], [1, 1]),
        call([1], [0, 7]),
        call([], []),
        run.reset().then(() => []),
        run(Float32Array.of(9, 5, 9).subarray(1, 2), Int32Array.of(2), undefined),
    ].map(shown))""")
    assert "index 7 is out of range" in found.pop(1)
    assert found == [[[1, 2], [5, 6]], [[], [2, 0]], [], [[5], [5, 11]]]


def test_a_model_goes_on_after_any_of_its_buffers_gets_no_memory(page, tally):
    found = page.evaluate("""async () => {
        const { device } = run;
        const create = device.createBuffer.bind(device);
        let left = -1;
        device.createBuffer = (x) => create(left-- === 0 ? { ...x, size: 2 ** 40 } : x);
        const { load } = await import("./model.js");
        const state = () => run.state().then((all) => [...all.values()]);
        const found = [];
        for (const work of [state, () => call([3, -1], [1])]) {
            for (let spared = 0; ; spared++) {
                globalThis.run = await load({ device });
                left = spared;
                const first = await shown(work());
                if (left >= 0) break;
                found.push([first.split(":")[0], await shown(work())]);
            }
            left = -1;
        }
        return found;
    }""")
    assert {problem for problem, _ in found} == {"WebGPU refused the model's work"}
    results = [result for _, result in found]
    assert results[:2] == [[[0, 0, 0, 0]]] * 2 and results[-3:] == [[[3], [4, 6]]] * 3
    assert all(result in (results[0], results[-1]) for result in results)


def test_a_device_that_is_lost_during_calls(page, tally):
    found = page.evaluate("""async () => {
        await call([1], [1]);
        const calls = [call([1], [1]), call([1], [1])];
        await null;
        run.device.destroy();
        return Promise.all(calls.map(shown));
    }""")
    assert [problem.partition(" (")[0] for problem in found] == ["the device was lost"] * 2


def test_a_number_from_sizes_is_exact_or_an_error(page, tmp_path):
    def scaled(x):
        return x[:1] + len(x) * (2**40 + 1)

    call = exported(page, tmp_path, scaled, wt.zeros(2).long(), dynamic_shapes=({0: "n"},))
    assert call(wt.zeros(8191).long())[0].tolist() == [8191 * (2**40 + 1)]
    with pytest.raises(Error, match=r"RangeError: .* passes 2 \*\* 53"):
        call(wt.zeros(8193).long())


_USES = """import { load } from "./model.js";
import * as fixed from "./fixed/model.js";
const run = await load({ tuning: "software", onProgress: ({ loaded, total }) => loaded / total });
const [x, ids] = [new Float32Array(2), new Int32Array(2)];
const { values } = await run({ x, ids }, { n: 2 });
const [, picked] = await run(x, new BigInt64Array(2), undefined);
const first: [number, bigint, number] = [values[0], picked[0], values.shape[0]];
new Blob([values]);
await run((await run.toBuffers({ x, ids })).values, ids, x, { n: 2 });
await run.reset((await run.state()).keys());
await (await fixed.load())(x);
await (await fixed.load())(x, x); // wrong
await run(x, x, x); // wrong
await run(x); // wrong
await run({ x }); // wrong
await run({ x, ids, other: x }); // wrong
await run({ x, ids }, { m: 2 }); // wrong
await run([1, 2], ids, x); // wrong
(await run({ x, ids })).other; // wrong
await load({ tuning: "fast" }); // wrong
"""


@pytest.mark.parametrize("types", ["", "@webgpu/types"])
def test_typescript_takes_right_uses_and_no_wrong_ones(tmp_path, types):
    def pick(x, ids, spare):
        return {"values": x[ids], "picked": ids + 1}

    examples, shapes = (wt.ones(2), wt.tensor([0, 1]), wt.ones(2)), ({0: "n"}, None, None)
    wt.export(pick, examples, tmp_path, dynamic_shapes=shapes)
    wt.export(wt.neg, wt.ones(2), tmp_path / "fixed")
    (uses := tmp_path / "uses.mts").write_text(_USES)
    options = "--noEmit --strict --target es2022 --module es2022 --moduleResolution bundler"
    command = ["node_modules/.bin/tsc", *options.split(), "--skipDefaultLibCheck", uses]
    printed = subprocess.run(
        [*command, *(["--types", types] if types else [])],
        cwd=drivers.ROOT,
        env=npm.program()[1],
        capture_output=True,
        text=True,
    ).stdout
    wrong = [("uses.mts", str(n)) for n, x in enumerate(_USES.split("\n"), 1) if "// wrong" in x]
    assert re.findall(r"([\w.]+)\((\d+),\d+\): error", printed) == wrong, printed
