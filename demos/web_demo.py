"""Train the digit graph classifier, export it, and serve a page on which you draw a digit.

The page turns the drawing into a graph, and runs the network on the browser's WebGPU.
"""

import argparse
import filecmp
import functools
import http.server
import shutil
import tempfile
from pathlib import Path

import common
import graph_classification
import wgtensor as wt

PAGE = Path(__file__).with_name("web")
# Shapes are fixed, so there is room for the graph of an image that is all ink. The page pads a
# smaller one with negative ids, which segment ops skip.
MOST_NODES, MOST_EDGES = 64, 420


def build(folder, epochs):
    for source in PAGE.iterdir():
        if (path := Path(folder, source.name)).exists() and not filecmp.cmp(source, path):
            raise common.InputError(f"{path} is not this demo's; move it, or try another --folder")
    training, (images, labels) = graph_classification.load_digits()
    model, _ = graph_classification.train(*training, epochs)
    with wt.inference_mode():
        predictions = model(*graph_classification.as_graphs(images), len(labels)).argmax(1)
    print(f"Accuracy on held-out digits: {(predictions == labels).float().mean().item():.1%}")

    def classify(features, edges, graph_ids):
        return model(features, edges, graph_ids, 1).softmax(1)

    indices = [wt.zeros(shape, dtype=wt.int32) for shape in [(2, MOST_EDGES), (MOST_NODES,)]]
    try:
        wt.export(classify, (wt.zeros(MOST_NODES, 3), *indices), folder)
    except FileExistsError as problem:
        raise common.InputError(str(problem)) from None
    shutil.copytree(PAGE, folder, dirs_exist_ok=True)


class _Handler(http.server.SimpleHTTPRequestHandler):
    # Windows may have another type on record, and a browser then refuses the module.
    extensions_map = {".js": "text/javascript"}  # noqa: RUF012

    def log_message(self, *args):
        pass


def new_server(folder, port):
    handler = functools.partial(_Handler, directory=folder)
    return http.server.ThreadingHTTPServer(("127.0.0.1", port), handler)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=common.at_least(0), default=8000, help="(default: 8000)")
    parser.add_argument("--epochs", type=common.at_least(1), default=8, help="(default: 8)")
    parser.add_argument("--seed", type=common.at_least(0), default=0, help="(default: 0)")
    parser.add_argument("--folder", type=Path, help="keep the site here")
    args = parser.parse_args(argv)

    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        try:
            server = new_server(folder, args.port)
        except (OSError, OverflowError) as problem:
            raise common.InputError(
                f"cannot use port {args.port} ({problem}); try --port"
            ) from None
        print(f"Adapter: {wt.adapter_info()}")
        wt.manual_seed(args.seed)
        with server:
            build(folder, args.epochs)
            print(
                f"Open http://127.0.0.1:{server.server_port}/ and draw. Ctrl-C stops.", flush=True
            )
            server.serve_forever()


if __name__ == "__main__":
    common.run(main)
