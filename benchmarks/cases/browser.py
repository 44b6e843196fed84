"""A call of an exported model in a browser, beside ONNX Runtime Web on the same PyTorch module.

The page times the calls itself, from typed arrays in to a typed array out.
"""

import copy
import functools
import gzip
import importlib.util
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import wgtensor as wt
from benchmarks.cases.common import floats, integers
from benchmarks.harness import SAMPLE_SECONDS, Case, Contender, Ratio
from benchmarks.libraries import WGTENSOR
from scripts import apt, browsers, drivers, npm

IN_FIREFOX, AS_ON_A_GPU = "wgtensor, Firefox", "wgtensor, kernels for a GPU"
ONNX_WEBGPU, ONNX_WASM = "ONNX Runtime Web", "ONNX Runtime Web, wasm"
AT_MOST = 0.8
ONNX_VERSION = "1.31.1"
# Each provider, with all the files that a page fetches for it, the script first. Of the three
# builds that have WebGPU, the JSPI one is the smallest, and no other is faster.
PROVIDERS = {
    ONNX_WEBGPU: (
        "webgpu",
        ["ort.jspi.min.mjs", "ort-wasm-simd-threaded.jspi.mjs", "ort-wasm-simd-threaded.jspi.wasm"],
    ),
    ONNX_WASM: (
        "wasm",
        ["ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm"],
    ),
}
OUR_CODE, THEIR_CODE = "model.js", "ONNX Runtime Web's code"


class Gcn:
    """PyG's GCN, 2 layers of 64, on 3,000 nodes and 12,000 edges"""

    PACKAGE, SIZES = "torch_geometric", ({0: "nodes"}, {1: "edges"})
    NODES, EDGES, WIDTH, CLASSES = 3000, 12_000, 64, 8

    def model(self, torch):
        from torch_geometric.nn import GCN

        return GCN(self.WIDTH, self.WIDTH, 2, self.CLASSES)

    def inputs(self):
        edges = integers(1, self.NODES, 2, self.EDGES).astype(np.int64)
        return {"x": floats(0, self.NODES, self.WIDTH), "edge_index": edges}


class Gat(Gcn):
    """PyG's GAT, 2 layers of 64 with 4 heads, on 3,000 nodes and 12,000 edges"""

    def model(self, torch):
        from torch_geometric.nn import GAT

        return GAT(self.WIDTH, self.WIDTH, 2, self.CLASSES, heads=4)


class Encoder:
    """a BERT sentence encoder of all-MiniLM-L6-v2's sizes, on 32 tokens"""

    PACKAGE, SIZES = "transformers", ({1: "tokens"}, {1: "tokens"})
    WORDS, TOKENS, PADDING = 30_522, 32, 3

    def model(self, torch):
        from transformers import BertConfig, BertModel

        class SentenceEncoder(torch.nn.Module):
            def __init__(self):
                super().__init__()
                sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
                config = BertConfig(vocab_size=Encoder.WORDS, num_hidden_layers=6, **sizes)
                self.bert = BertModel(config, add_pooling_layer=False)

            def forward(self, ids, mask):
                tokens = self.bert(ids, mask).last_hidden_state
                return torch.nn.functional.normalize((tokens * mask[..., None]).sum(1))

        return SentenceEncoder()

    def inputs(self):
        ids = integers(0, self.WORDS, 1, self.TOKENS)
        mask = np.arange(self.TOKENS)[None] < self.TOKENS - self.PADDING
        return {"ids": ids.astype(np.int64), "mask": mask.astype(np.int64)}


@functools.cache
def _site():
    """The cases share it, and a page of each browser, until the process ends."""
    site = tempfile.TemporaryDirectory()
    shutil.copy(Path(__file__).with_suffix(".js"), site.name)
    return site


def _call(page, function, *arguments):
    source = "async ([name, rest]) => (await import('/browser.js'))[name](...rest)"
    return page.evaluate(source, [function, arguments])


@functools.cache
def _page(browser):
    """None, after saying why, if that browser cannot run WebGPU here."""
    try:
        page = browsers.Page(browser, _site().name)
        _call(page, "adapterName")
    except (apt.InstallError, browsers.PageError) as problem:
        print(f"{browser.__name__} is left out: {problem}", file=sys.stderr)
        return None
    return page


@functools.cache
def _onnx_files():
    """The folder of that runtime's builds. None, after saying why, if it cannot take part."""
    prefix = drivers.drivers_folder() / f"onnxruntime-web-{ONNX_VERSION}"
    builds = prefix / "node_modules/onnxruntime-web/dist"
    try:
        if not importlib.util.find_spec("onnx"):
            raise apt.InstallError("the package onnx is not installed")
        if not builds.exists():
            npm.install(prefix, f"onnxruntime-web@{ONNX_VERSION}")
    except apt.InstallError as problem:
        print(f"{ONNX_WEBGPU} is left out: {problem}", file=sys.stderr)
        return None
    return builds


@functools.cache
def _sizes(name, *paths):
    contents = [path.read_bytes() for path in paths]
    packed = map(gzip.compress, contents)
    return {name: sum(map(len, contents)), f"{name}, gzipped": sum(map(len, packed))}


class _Files:
    """A model's folder on the site, and the contenders that run what is exported into it."""

    def __init__(self, workload):
        import torch

        torch.manual_seed(0)
        self.model = workload.model(torch).eval().requires_grad_(False)
        self.dynamic_shapes, arrays = workload.SIZES, workload.inputs()
        self.tensors = tuple(map(torch.from_numpy, arrays.values()))
        self.expected = [self.model(*self.tensors).numpy().ravel()]
        self.folder = Path(tempfile.mkdtemp(dir=_site().name))
        self.inputs, self.sizes = [], {}
        for name, array in arrays.items():
            array.tofile(self.folder / f"{name}.bin")
            self.inputs.append({"name": name, "dtype": array.dtype.name, "shape": array.shape})

    def exported(self, page, name, **options):
        import wgtensor.torch  # noqa: F401

        if not (script := self.folder / "model.js").exists():
            model = copy.deepcopy(self.model).to("webgpu")
            examples = tuple(tensor.to("webgpu") for tensor in self.tensors)
            wt.export(model, examples, self.folder, dynamic_shapes=self.dynamic_shapes)
            self.sizes |= _sizes(OUR_CODE, script)
        return self._contender(page, name, "loadExport", options)

    def onnx(self, page, name):
        import torch

        if not (path := self.folder / "model.onnx").exists():
            names = [each["name"] for each in self.inputs]
            options = {"input_names": names, "dynamic_axes": dict(zip(names, self.dynamic_shapes))}
            # The exporter that builds on torch.export refuses GAT's self-loops, so this one traces.
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(
                    self.model, self.tensors, path, dynamo=False, opset_version=20, **options
                )
        provider, files = PROVIDERS[name]
        paths = [Path(shutil.copy(_onnx_files() / file, _site().name)) for file in files]
        if name == ONNX_WEBGPU:
            self.sizes |= _sizes(THEIR_CODE, *paths)
        return self._contender(page, name, "loadOnnx", files[0], provider)

    def _contender(self, page, name, loader, *options):
        _call(page, loader, name, self.folder.name, self.inputs, *options)
        return Contender(
            run=lambda: _call(page, "sample", name, SAMPLE_SECONDS),
            wait=lambda: None,
            read=lambda _: [np.array(_call(page, "lastOutput", name), float)],
            expected=self.expected,
            own_seconds=lambda seconds: seconds,
        )


def _in_browser(workload):
    title = f"a call of {workload.__doc__}"
    ratios = [Ratio(WGTENSOR, ONNX_WEBGPU, AT_MOST), Ratio(WGTENSOR, ONNX_WASM)]
    ratios += [Ratio(AS_ON_A_GPU, ONNX_WEBGPU)]
    ratios += [Ratio(OUR_CODE + form, THEIR_CODE + form, of="size") for form in ("", ", gzipped")]
    if missing := [x for x in ("torch", workload.PACKAGE) if not importlib.util.find_spec(x)]:
        print(f"It is left out: the package {missing[0]} is not installed", file=sys.stderr)
        return Case(title, {}, ratios)
    if not (chromium := _page(browsers.chromium)):
        return Case(title, {}, ratios)
    files = _Files(workload)
    contenders = {
        WGTENSOR: functools.partial(files.exported, chromium, WGTENSOR),
        AS_ON_A_GPU: functools.partial(files.exported, chromium, AS_ON_A_GPU, tuning="hardware"),
    }
    if _onnx_files():
        contenders |= {name: functools.partial(files.onnx, chromium, name) for name in PROVIDERS}
    if firefox := _page(browsers.firefox):
        contenders[IN_FIREFOX] = functools.partial(files.exported, firefox, IN_FIREFOX)
    title += f", in Chromium on {_call(chromium, 'adapterName') or 'an unnamed adapter'}"
    return Case(title, contenders, ratios, sizes=files.sizes)


CASES = {
    f"browser_{workload.__name__.lower()}": functools.partial(_in_browser, workload())
    for workload in (Gcn, Gat, Encoder)
}
