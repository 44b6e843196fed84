"""A headless Chromium, whose WebGPU runs on SwiftShader, and a site for it on localhost."""

import shutil
import threading

import pytest
from playwright.sync_api import sync_playwright

import web_demo
from scripts.browsers import CHROMIUM_FLAGS as FLAGS


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def page(browser, tmp_path):
    """It shows an empty page of the site, which is `tmp_path`."""
    (tmp_path / "empty.html").write_text("<!doctype html>")
    with web_demo.new_server(tmp_path, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        page = browser.new_page(base_url=f"http://127.0.0.1:{server.server_port}")
        page.goto("/empty.html")
        yield page
        page.close()
        server.shutdown()
