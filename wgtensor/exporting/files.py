"""Write a plan as a JavaScript module, its types and its weights."""

from __future__ import annotations

import hashlib
import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

from wgtensor.exporting.declarations import declarations
from wgtensor.exporting.description import Export
from wgtensor.exporting.folder import MODULE, TYPES, WEIGHTS, replace
from wgtensor.serialization import files

_HEADING = "// Runs a function that wgtensor exported.\n"
_PARTS = "arrays", "formulas", "inputs", "weights", "pool", "gpu", "call", "model", "plan"
# One file has them all, so they need no imports, and give the page only `load`.
_BETWEEN_PARTS = re.compile(
    r"^(import .*\n|/\*\* @import .*\n|export (?!async function load\())", re.M
)
_PLACE_FOR_PLAN = "/** @type {Plan} */ (/** @type {unknown} */ (null))"


def write(folder: Path, export: Export) -> None:
    """The user's names appear only as JSON strings, so none can become code."""
    # A browser may have one file in its cache and fetch the other, so the two share a mark.
    digest = hashlib.sha256(json.dumps(export.plan["weights"]).encode())
    for array in export.weights.values():
        digest.update(files.bytes_of(array))
    mark = digest.hexdigest()[:16]
    fields = {**export.plan, "mark": mark}
    lines = [f"  {key}: {_json(value)}," for key, value in fields.items()]
    before, after = _runtime().split(_PLACE_FOR_PLAN)
    contents: dict[str, files.Content] = {
        WEIGHTS: files.encoded(export.weights, {"format": "pt", "mark": mark}),
        MODULE: "\n".join([before + "{", *lines, "}" + after]).encode(),
        TYPES: declarations(export.plan).encode(),
    }
    replace(folder, contents, mark)


def _runtime() -> str:
    page = resources.files(__package__) / "page"
    parts = [(page / f"{name}.js").read_text(encoding="utf-8") for name in _PARTS]
    return re.sub(r"\n{3,}", "\n\n", _BETWEEN_PARTS.sub("", "\n".join([_HEADING, *parts])))


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")).replace("</", "<\\/")
