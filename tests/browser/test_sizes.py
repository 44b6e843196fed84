"""Calls with sizes of their own: models of text, the page's interface, and its memory."""

import copy

import numpy as np
import pytest
import torch
import transformers
from playwright.sync_api import Error

import wgtensor as wt
import wgtensor.torch
from tests.browser.support import TUNINGS, assert_matches, exported, loaded

DEVICE = "webgpu"
TINY = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "vocab_size": 50}


def test_a_sentence_encoder_at_several_lengths(page, tmp_path):
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=2, **TINY)).eval()

    def encoder(bert):
        def encode(ids, mask):
            total = (bert(ids, mask).last_hidden_state * mask[..., None]).sum(1)
            return torch.nn.functional.normalize(total / mask.sum(1, keepdim=True))

        return encode

    def sentences(batch, length):
        mask = torch.arange(length) < torch.randint(1, length + 1, (batch, 1))
        return torch.randint(50, (batch, length)), mask.long()

    shapes, example = [{0: "batch", 1: "length"}] * 2, [x.to(DEVICE) for x in sentences(2, 5)]
    wt.export(encoder(copy.deepcopy(model).to(DEVICE)), example, tmp_path, dynamic_shapes=shapes)
    for tuning in TUNINGS:
        run = loaded(page, tmp_path, tuning)
        for batch, length in [(1, 1), (3, 7), (2, 33), (1, 512)]:
            inputs = sentences(batch, length)
            assert_matches(run(*inputs, batch=batch), encoder(model)(*inputs))
    with pytest.raises(Error, match=r'RangeError: .* batch = 1 as given, length = 513 from "ids"'):
        run(*sentences(1, 513), batch=1)


@pytest.mark.parametrize("tuning", TUNINGS)
def test_a_language_model_through_a_prompt_decoding_and_a_reset(page, tmp_path, tuning):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(num_hidden_layers=2, num_key_value_heads=1, **TINY)
    model = transformers.LlamaForCausalLM(config).eval()
    on_device, cache = copy.deepcopy(model).to(DEVICE), transformers.StaticCache(config, 24)

    @torch.no_grad()
    def step(ids):
        return on_device(ids, past_key_values=cache).logits[:, -1]

    step(example := torch.tensor([[1, 2, 3]]).to(DEVICE))
    cache.reset()
    run = exported(page, tmp_path, step, example, dynamic_shapes=({1: "tokens"},), tuning=tuning)
    for length in (19, 1):
        text = new = torch.randint(50, (1, length))
        for _ in range(4):
            assert_matches(found := run(new), model(text).logits[:, -1])
            new = torch.tensor(found[0]).argmax(1, keepdim=True)
            text = torch.cat([text, new], 1)
            for bad in (
                torch.tensor([[2, 50]]),
                torch.ones(1, 25).long(),
            ):  # Neither leaves a trace.
                with pytest.raises(Error, match="RangeError"):
                    run(bad)
        page.evaluate("run.reset()")


_COUNTING = """() => {
    globalThis.counts = { bytes: 0, shaders: 0 };
    const { createBuffer, createShaderModule } = GPUDevice.prototype;
    const { destroy } = GPUBuffer.prototype;
    GPUDevice.prototype.createBuffer = function (options) {
        counts.bytes += options.size;
        return createBuffer.call(this, options);
    };
    GPUBuffer.prototype.destroy = function () { counts.bytes -= this.size; destroy.call(this) };
    GPUDevice.prototype.createShaderModule = function (options) {
        counts.shaders++;
        return createShaderModule.call(this, options);
    };
}"""
_MANY_CALLS = """async (sizes) => {
    const history = [];
    for (const [nodes, edges] of sizes) {
        const pairs = Int32Array.from({ length: 2 * edges }, (_, n) => (n * n) % nodes);
        const [sums] = await run(new Float32Array(4 * nodes).fill(1), pairs);
        const kept = pairs.subarray(edges).filter((target, n) => target !== pairs[n]).length;
        if (sums.reduce((a, b) => a + b, 0) !== 4 * kept) throw new Error(`wrong at ${nodes}`);
        history.push([counts.bytes, counts.shaders]);
    }
    return history;
}"""


def propagate(x, edges):
    source, target = edges[:, edges[0] != edges[1]]
    return x.new_zeros(x.shape).index_add_(0, target, x[source])


def graph_model(page, folder):
    example, shapes = (wt.ones(3, 4), wt.ones(2, 5).long()), ({0: "nodes"}, {1: "edges"})
    return exported(page, folder, propagate, *example, dynamic_shapes=shapes, tuning=None)


def test_a_thousand_calls_hold_steady_memory_and_compile_nothing_new(page, tmp_path):
    page.evaluate(_COUNTING)
    graph_model(page, tmp_path)
    sizes = (2 ** np.random.default_rng(0).uniform(0, 12, (1000, 2))).astype(int)
    nbytes, shaders = np.array(page.evaluate(_MANY_CALLS, sizes.tolist())).T
    assert shaders[-1] == shaders[300] > 0
    assert 0 < nbytes[500:].max() <= 1.1 * nbytes[:500].max() < 2**21
    page.evaluate(_MANY_CALLS, [[100_000, 100_000]])
    assert page.evaluate(_MANY_CALLS, [[9, 9]] * 70)[-1][0] < 2**16


def test_an_error_names_the_input(page, tmp_path):
    graph_model(page, tmp_path)
    x, edges = "new Float32Array(8)", "Int32Array.of(0, 1)"
    for call, message in [
        (
            f"new Float32Array(7), {edges}",
            r'RangeError: "x" \(input 0\) needs 4 \* nodes elements, not 7',
        ),
        (f"{x}, new Int32Array(3)", r'"edges" \(input 1\) needs 2 \* edges elements, not 3'),
        (f"{x}, {edges}, {{nodes: 3}}", '"x" .* needs 12 elements, not 8: .* nodes = 3 as given'),
        (f"{x}, Int32Array.of(0, 2)", 'index 2 is out of range .* from "edges"'),
        (f"new Float32Array(), {edges}", 'out of range .* size 0; it comes from "edges"'),
        (f"{{x: {x}}}", r'TypeError: "edges" \(input 1\) is missing'),
        (f"{{x: {x}, edge: {edges}}}", 'no input "edge"; it has "x", "edges"'),
        (f"{x}, {edges}, {{node: 2}}", 'no size "node"; it has "nodes", "edges"'),
        (f"{x}, {edges}, {{nodes: 1.5}}", '"nodes" must be a whole number, not 1.5'),
    ]:
        with pytest.raises(Error, match=message):
            page.evaluate(f"run({call})")
    assert page.evaluate(f"run({x}.fill(1), {edges}).then(([y]) => [...y])") == [0] * 4 + [1] * 4


def test_sizes_come_from_the_lengths_wherever_those_tell_them(page, tmp_path):
    def function(table, weights, square):
        return table * weights + square.sum()

    shapes = {"table": ("rows", "columns"), "weights": {0: "columns"}, "square": ("side", "side")}
    example = wt.ones(2, 3), wt.ones(3), wt.ones(4, 4)
    run = exported(page, tmp_path, function, *example, dynamic_shapes=shapes, tuning=None)
    assert_matches(run(wt.ones(5, 2), wt.ones(2), wt.ones(3, 3)), wt.full((5, 2), 10.0))
    assert_matches(run(wt.ones(5, 0), wt.ones(0), wt.ones(0, 0), rows=5), wt.ones(5, 0))
    for inputs, message in [
        ((wt.ones(5, 0), wt.ones(0), wt.ones(1)), '"table" .* does not tell the size "rows"'),
        ((wt.ones(7), wt.ones(2), wt.ones(1)), 'needs 2 \\* rows .* columns = 2 from "weights"'),
        ((wt.ones(4), wt.ones(2), wt.ones(8)), '"square" .* needs 1 \\* side \\* side elements'),
    ]:
        with pytest.raises(Error, match=message):
            run(*inputs)


def test_buffers_pixels_and_halves(page, tmp_path):
    def function(pixels, halves):
        return {"bright": pixels[pixels > 100].float(), "twice": halves * 2}

    example = wt.ones(4, dtype=wt.uint8), wt.ones(2, dtype=wt.float16)
    exported(page, tmp_path, function, *example, dynamic_shapes=[["pixels"], ["halves"]])
    found = page.evaluate("""async () => {
        const [pixels, halves] = [Uint8ClampedArray.of(300, 7, 101), Float16Array.of(0.5, -3, 8)];
        const { bright, twice } = await run.toBuffers({ pixels, halves });
        const again = await run({ pixels, halves: twice }, { halves: twice.shape[0] });
        const doubled = new Float16Array(again.twice.buffer);
        return [bright.shape, bright.size, [...again.bright], [...doubled]];
    }""")
    assert found == [[2], 8, [255, 101], [2, -12, 32]]


def test_a_size_past_the_devices_limits_is_refused(page, tmp_path):
    wt.export(lambda x: x[:, None] * x, wt.ones(3), tmp_path, dynamic_shapes={0: "n"})
    page.evaluate("""async () => {
        const device = await (await navigator.gpu.requestAdapter()).requestDevice();
        globalThis.run = await (await import('./model.js')).load({ device });
    }""")
    for size, message in [(6000, "maxStorageBufferBindingSize of 134217728"), (60_000, "limits")]:
        with pytest.raises(Error, match=f'RangeError: .* n = {size} from "x": .*{message}'):
            page.evaluate(f"run(new Float32Array({size}))")
    assert page.evaluate("run(Float32Array.of(3)).then(([y]) => [...y])") == [9]


def test_progress_and_a_reset_of_some_state(page, tmp_path):
    table, total, count = wt.randn(2**18), wt.ones(2), wt.zeros(1)
    wt.export(lambda ids: total.add_(table[ids] * 0 + count.add_(1)), wt.tensor([0]), tmp_path)
    seen, *states = page.evaluate("""async () => {
        const seen = [];
        const run = await (await import('./model.js')).load({ onProgress: (x) => seen.push(x) });
        const state = async () =>
            Object.fromEntries([...(await run.state())].map(([name, x]) => [name, x[0]]));
        await Promise.all([run(Int32Array.of(0)), run(Int32Array.of(0)), run.reset(["count"])]);
        const [partly, unknown] = [await state(), await run.reset(["total", "x"]).catch(String)];
        return [seen, partly, unknown, await state(), await run.reset().then(state)];
    }""")
    loaded = [each["loaded"] for each in seen]
    assert loaded == sorted(loaded) and len(set(loaded)) > 2
    assert (loaded[0], loaded[-1], seen[0]["total"]) == (0, 2**20 + 12, 2**20 + 12)
    partly = {"total": 4, "count": 0}
    assert states == [
        partly,
        'TypeError: the model has no state "x"',
        partly,
        {"total": 1, "count": 0},
    ]


def test_names_of_inputs_outputs_and_sizes_stay_data(page, tmp_path):
    names = ['"+(globalThis[`hit`]=1)+"', "</script>\n\u2028*/{value}$&\\", "__proto__", "then"]
    example, shapes = {x: wt.tensor([0, 1]) for x in names}, {x: [x] for x in names}
    function = lambda given: {name: x[x] for name, x in given.items()}  # noqa: E731
    exported(page, tmp_path, function, example, dynamic_shapes=(shapes,), tuning=None)
    call = """async (names) => {
        const inputs = (last) => Object.fromEntries(names.map((x) => [x, Int32Array.of(last)]));
        const found = await run(inputs(0), Object.fromEntries(names.map((x) => [x, 1])));
        const problem = await run({ ...inputs(0), [names[1]]: Int32Array.of(5) }).catch(String);
        return [globalThis.hit ?? 0, names.map((x) => found[x].shape), problem.split("from ")[1]];
    }"""
    hit, shapes, origin = page.evaluate(call, names)
    assert (hit, shapes) == (0, [[1]] * 4) and "{value}$&" in origin
    assert "</script>" not in (tmp_path / "model.js").read_text()
