"""The demo's page, edited as a visitor would. The first test leaves pictures in its folder."""

import re
import shutil

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import common
import communities
import web_demo
from tests.browser.support import assert_matches
from tests.demos.processes import ROOT, run_python

BLUE, ORANGE, GREEN, PINK = range(4)
# Places, as fractions of the canvas's width and height.
A, B, C, D = (0.2, 0.2), (0.5, 0.2), (0.5, 0.8), (0.8, 0.8)
_BUILD = """import sys, torch, web_demo
model = web_demo.build(sys.argv[1], steps=100, seed=0)
torch.save(model.cpu().state_dict(), sys.argv[2])"""
_GRAPH = """async () => {
    const { graph } = (await import("./page.js")).editor;
    const nodes = graph.nodes.map((node) => [node.paint ?? null, [...node.chances]]);
    return [nodes, graph.numberedEdges()];
}"""
_PIXEL = """async (canvas, [x, y]) => {
    await new Promise(requestAnimationFrame);
    const context = canvas.getContext("2d");
    return [...context.getImageData(x * canvas.width, y * canvas.height, 1, 1).data];
}"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The site, what its build printed, and its model on the CPU."""
    folder = tmp_path_factory.mktemp("demo")
    paths = folder / "site", folder / "trained.pt"
    output = run_python("-c", _BUILD, *paths, cwd=ROOT / "demos", optimized=True).stdout
    model = communities.new_model().eval()
    model.load_state_dict(torch.load(folder / "trained.pt"))
    return folder / "site", output, model.double()


class Visitor:
    def __init__(self, page, model):
        self.page, self.model, self.canvas = page, model, page.locator("canvas")
        page.goto("/")
        expect(page.locator("#status")).to_contain_text("Nodes: 108.", timeout=120_000)

    def pixel_of(self, place):
        box = self.canvas.bounding_box()
        return box["x"] + place[0] * box["width"], box["y"] + place[1] * box["height"]

    def use(self, tool, *places):
        self.page.get_by_label(tool).check()
        for place in places:
            self.page.mouse.click(*self.pixel_of(place))

    def press(self, *keys):
        for key in keys:
            self.canvas.press(key)

    def checked_answer(self):
        """The page's paint, edges and chances, once it has answered as PyTorch does."""
        self.page.wait_for_function("pendingCalls === 0", timeout=120_000)
        nodes, edges = self.page.evaluate(_GRAPH)
        paint = [colour for colour, _ in nodes]
        chances = np.array([each for _, each in nodes]).reshape(-1, 4)
        x = torch.tensor([[own == colour for colour in range(4)] for own in paint]).view(-1, 4)
        both_ways = torch.tensor(edges + [edge[::-1] for edge in edges]).long().view(-1, 2).T
        assert_matches([chances], self.model(x.double(), both_ways).softmax(1))
        status = rf"Nodes: {len(nodes)}\. Edges: {len(edges)}\. The call took [\d.]+ ms"
        expect(self.page.locator("#status")).to_have_text(re.compile(status))
        return paint, edges, chances

    def sees(self, paint, edges):
        *graph, chances = self.checked_answer()
        assert graph == [paint, edges]
        return chances


# It stands in for model.js, and counts the calls that have not yet ended.
_COUNTING = """import { load as plain } from "./exported.js";
globalThis.pendingCalls = 0;
export const load = (options) => plain(options).then((run) => (inputs) => {
    pendingCalls++;
    return run(inputs).finally(() => pendingCalls--);
});"""


@pytest.fixture
def site(built, tmp_path):
    shutil.copytree(built[0], tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def visitor(page, site, built):
    (site / "model.js").rename(site / "exported.js")
    (site / "model.js").write_text(_COUNTING)
    problems = []
    page.on("pageerror", problems.append)
    yield Visitor(page, built[2])
    expect(page.locator("#problem")).to_be_empty()
    assert not problems


def test_the_ready_graphs_get_their_communities_colours(visitor, tmp_path):
    for name, columns, rows, size in [("small", 3, 2, 18), ("large", 10, 5, 60)]:
        visitor.page.click(f"#{name}")
        paint, _, chances = visitor.checked_answer()
        visitor.page.screenshot(path=tmp_path / f"{name}.png")
        assert len(paint) == columns * rows * size
    planted = np.repeat(paint[2::size], size)
    assert np.mean(chances.argmax(1) == planted) > 0.9


def test_editing_with_a_mouse(visitor):
    visitor.page.click("#clear")
    visitor.sees([], [])
    visitor.use("Orange", A)
    assert np.ptp(visitor.sees([None], [])) == 0
    visitor.use("Orange", A)
    assert visitor.sees([ORANGE], []).argmax() == ORANGE
    visitor.use("Link", A, B, B, C)
    assert {*visitor.sees([ORANGE, None, None], [[0, 1], [1, 2]]).argmax(1)} == {ORANGE}

    mouse = visitor.page.mouse
    mouse.move(*visitor.pixel_of(C))
    mouse.down()
    mouse.move(*visitor.pixel_of(D), steps=3)
    mouse.up()
    red, green, blue, _ = visitor.canvas.evaluate(_PIXEL, D)
    assert red > green > blue
    assert not any(visitor.canvas.evaluate(_PIXEL, C))

    visitor.use("Green", D)
    visitor.use("Erase", np.mean([A, B], 0))
    chances = visitor.sees([ORANGE, None, GREEN], [[1, 2]])
    assert chances.argmax(1).tolist() == [ORANGE, GREEN, GREEN]
    visitor.use("Erase", A)
    visitor.use("Green", D)
    visitor.sees([None, None], [[0, 1]])
    visitor.use("Link", D, B)
    visitor.sees([None, None], [])


def test_editing_with_a_keyboard(visitor):
    visitor.page.locator("#clear").press("Enter")
    visitor.press("n", "Enter", "Enter", *["ArrowRight"] * 5, "Enter")
    visitor.sees([BLUE, None], [])
    visitor.page.get_by_label("Link").press("Space")
    visitor.press("Enter", "p", "Enter", "n")
    visitor.sees([BLUE, None], [[1, 0]])
    visitor.press(*["Shift+ArrowDown"] * 5)
    expect(visitor.page.locator("output")).to_contain_text("Node 2: Blue")
    visitor.press(*["ArrowUp"] * 5)
    expect(visitor.page.locator("output")).to_be_empty()
    visitor.press("n", "Delete")
    visitor.sees([None], [])


def test_editing_with_a_finger(visitor):
    session = visitor.page.context.new_cdp_session(visitor.page)

    def touch(*places):
        for n, place in enumerate(places):
            points = [dict(zip("xy", visitor.pixel_of(place)))]
            kind = "touchMove" if n else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    visitor.page.click("#clear")
    visitor.use("Pink")
    for places in [A], [B], [B, C, D], [D]:
        touch(*places)
    visitor.sees([None, PINK], [])


def test_the_weights_progress_is_shown(page, site):
    page.add_init_script(
        "GPUDevice.prototype.createComputePipelineAsync = () => new Promise(() => {})"
    )
    page.goto("/")
    page.wait_for_function("document.querySelector('progress').position === 1")
    expect(page.locator("#status")).to_contain_text("Loading the weights")


def test_a_browser_without_webgpu_is_told_so(page, site):
    page.add_init_script("delete Navigator.prototype.gpu")
    page.goto("/")
    expect(page.get_by_role("alert")).to_contain_text("WebGPU is not available here")
    expect(page.locator("#status")).to_be_empty()


def test_the_model_beats_label_propagation(built):
    ours, baseline = map(float, re.findall(r"([\d.]+)%", built[1]))
    assert ours > baseline > 80


def test_a_page_of_the_users_own_is_not_replaced(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(common.InputError, match=r"index\.html is not this demo's"):
        web_demo.build(tmp_path, steps=1, seed=0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
