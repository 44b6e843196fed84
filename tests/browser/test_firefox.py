"""Exports in Firefox, whose WebGPU has another shader compiler, and runs on the Vulkan driver."""

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from scripts import browsers
from tests.browser.support import assert_matches, exported

_IN_A_WORKER = """(values) => new Promise((resolve, reject) => {
    const worker = new Worker("./worker.js", { type: "module" });
    worker.onmessage = ({ data }) => (data instanceof Error ? reject(data) : resolve(data));
    worker.onerror = (event) => reject(event.message);
    worker.postMessage(Float32Array.from(values));
})"""
_WORKER = """import { load } from "./model.js";
onmessage = ({ data }) => load()
    .then((run) => run(data))
    .then((arrays) => postMessage(arrays.map((array) => Array.from(array))), postMessage);
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def page(site):
    page = browsers.Page(browsers.firefox, site)
    yield page
    page.close()


@pytest.fixture(autouse=True)
def _without_old_modules(page):
    page.reload()


def test_graph_attention_before_and_after_a_bad_index(page, site):
    layer = wt.nn.Linear(8, 16)

    def attend(x, edges):
        x, (source, target) = F.layer_norm(layer(x), (16,)), edges
        weights = wt.segment_softmax((x[source] * x[target]).sum(1), target, num_segments=len(x))
        return wt.segment_sum(x[source] * weights[:, None], target, num_segments=len(x))

    def graph():
        return wt.randn(50, 8), wt.randint(0, 50, (2, 300))

    run, (x, edges), later = exported(page, site, attend, *graph()), graph(), graph()
    assert_matches(run(x, edges), attend(x, edges))
    edges[0, 7] = 50
    with pytest.raises(browsers.PageError, match="RangeError.* 50 is out of range"):
        run(x, edges)
    assert_matches(run(*later), attend(*later))


def test_training_steps(page, site):
    layer = wt.nn.Linear(4, 4)
    optimizer = wt.optim.SGD(layer.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        loss = F.mse_loss(layer(x), x)
        loss.backward()
        optimizer.step()
        return loss

    run = exported(page, site, step, wt.zeros(8, 4))
    for x in wt.randn(3, 8, 4):
        assert_matches(run(x), step(x))


def test_in_a_worker(page, site):
    x = wt.randn(6)
    wt.export(lambda x: x.cumsum(0), x, site)
    (site / "worker.js").write_text(_WORKER)
    assert_matches(np.float32(page.evaluate(_IN_A_WORKER, x.tolist())), x.cumsum(0))
