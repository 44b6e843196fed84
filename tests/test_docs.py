"""The manual is true: its examples run, its links lead somewhere, and it names the whole API."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PYTHON_BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
ANY_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)

PUBLIC_MODULES = [
    "wgtensor",
    "wgtensor.autograd",
    "wgtensor.compiler",
    "wgtensor.distributed",
    "wgtensor.fft",
    "wgtensor.func",
    "wgtensor.graph",
    "wgtensor.linalg",
    "wgtensor.memory",
    "wgtensor.nn",
    "wgtensor.nn.functional",
    "wgtensor.nn.init",
    "wgtensor.nn.utils",
    "wgtensor.optim",
    "wgtensor.optim.lr_scheduler",
    "wgtensor.special",
    "wgtensor.testing",
    "wgtensor.utils.checkpoint",
]


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """The page's Python blocks as one script, each line at its line number in the page."""
    text, script = read(page), ""
    for block in PYTHON_BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
        script += re.sub(f"(?m)^{block[1]}", "", block[2])
    return script


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", ANY_BLOCK.sub("", read(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_examples(page, tmp_path, monkeypatch):
    # In a process of its own, since examples change limits and write files.
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(examples(page), encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name != "pytorch.md"],  # `make parity`'s.
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", ANY_BLOCK.sub("", read(page)))
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_reference_names_every_export(module):
    reference = ANY_BLOCK.sub("", read(ROOT / "docs/api.md") + read(ROOT / "docs/ops.md"))
    # The name that opens a code span: `name`, `wt.nn.name` or `name(arguments)`.
    spans = [re.match(r"[\w.]*", span)[0] for span in re.findall(r"`([^`]+)`", reference)]
    named = {part for span in spans for part in span.split(".")}
    assert [name for name in importlib.import_module(module).__all__ if name not in named] == []
