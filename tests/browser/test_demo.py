"""The demo's page, driven with the mouse. It leaves page.png in the test's folder."""

import numpy as np
import pytest
from playwright.sync_api import expect

import common
import web_demo
from tests.demos.processes import ROOT, run_python

_TURN = np.linspace(0, 2 * np.pi, 20)
# Strokes, as fractions of the pad's width and height.
DIGITS = {
    0: [np.stack([0.5 + 0.2 * np.sin(_TURN), 0.5 - 0.35 * np.cos(_TURN)], 1)],
    2: [[(0.3, 0.3), (0.4, 0.17), (0.6, 0.17), (0.65, 0.35), (0.3, 0.83), (0.75, 0.83)]],
    3: [[(0.3, 0.2), (0.65, 0.2), (0.45, 0.47), (0.7, 0.6), (0.65, 0.8), (0.3, 0.82)]],
    4: [[(0.5, 0.15), (0.25, 0.6), (0.75, 0.6)], [(0.62, 0.3), (0.55, 0.87)]],
    7: [[(0.3, 0.2), (0.7, 0.2), (0.45, 0.85)], [(0.38, 0.52), (0.75, 0.52)]],
}


def test_drawn_digits_are_recognised(page, tmp_path):
    build = "import sys, web_demo as x; x.wt.manual_seed(0); x.build(sys.argv[1], epochs=8)"
    run_python("-c", build, tmp_path, cwd=ROOT / "demos", optimized=True)
    problems = []
    page.on("pageerror", problems.append)
    page.goto("/")
    expect(page.locator("#status")).to_contain_text("Draw a digit", timeout=60_000)
    pad = page.locator("#pad").bounding_box()
    for digit, strokes in DIGITS.items():
        page.click("#clear")
        expect(page.locator("#prediction")).to_have_text("")
        for stroke in strokes:
            first, *others = np.array(stroke) * pad["width"] + (pad["x"], pad["y"])
            page.mouse.move(*first)
            page.mouse.down()
            for point in others:
                page.mouse.move(*point)
            page.mouse.up()
        expect(page.locator("#prediction")).to_have_text(str(digit), timeout=20_000)
    page.screenshot(path=tmp_path / "page.png")
    expect(page.locator("#status")).to_contain_text("edges")
    assert not problems


def test_a_page_of_the_users_own_is_not_replaced(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(common.InputError, match=r"index\.html is not this demo's"):
        web_demo.build(tmp_path, epochs=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
