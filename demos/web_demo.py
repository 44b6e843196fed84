"""Train a PyG model, export it, and serve a page on which it colours the graph that you edit.

communities.py has the model and its export. web/page.js calls it, on the browser's WebGPU.
"""

import argparse
import filecmp
import functools
import http.server
import shutil
import tempfile
from pathlib import Path

import common
import wgtensor as wt

PAGE = Path(__file__).with_name("web")


def build(folder, steps, seed):
    """Write the site into the folder, and return the model."""
    for source in PAGE.iterdir():
        if (path := Path(folder, source.name)).exists() and not filecmp.cmp(source, path):
            raise common.InputError(f"{path} is not this demo's; move it, or try another --folder")
    import communities  # PyTorch takes seconds to import, and --help has no need of it.

    try:
        model = communities.train_and_export(folder, steps, seed)
    except FileExistsError as problem:
        raise common.InputError(str(problem)) from None
    shutil.copytree(PAGE, folder, dirs_exist_ok=True)
    return model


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
    parser.add_argument("--steps", type=common.at_least(1), default=100, help="(default: 100)")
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
        with server:
            build(folder, args.steps, args.seed)
            print(
                f"Open http://127.0.0.1:{server.server_port}/ in a browser. Ctrl-C stops.",
                flush=True,
            )
            server.serve_forever()


if __name__ == "__main__":
    common.run(main)
