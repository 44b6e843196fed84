"""Command line, file and plotting helpers that the demos share."""

import argparse
import json
import sys
import unicodedata
from pathlib import Path

from tqdm import tqdm

import wgtensor as wt


class InputError(Exception):
    """A problem with the user's files or options, which needs no traceback."""


def run(main):
    """Call a demo's `main`, and turn the errors that a user can put right into one line."""
    sys.stdout.reconfigure(errors="backslashreplace")  # The console may lack a text's characters.
    try:
        main()
    except (InputError, OSError, wt.NoAdapterError, wt.OutOfMemoryError) as problem:
        sys.exit(f"error: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)


def new_parser(description, plot):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=at_least(0), default=0, help="random seed (default: 0)")
    parser.add_argument(
        "--plot", type=picture_path, default=plot, help=f"picture to write (default: {plot})"
    )
    return parser


def at_least(lowest, kind=int):
    def number(text):
        if not kind(text) >= lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}, not {text}")
        return kind(text)

    return number


def output_path(text):
    """Check a path now, rather than after the work whose result it is to hold."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} must name a file in a folder that exists")
    return path


def picture_path(text):
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise argparse.ArgumentTypeError(f"{text} must end in .png, .svg, .pdf or .jpg")
    return output_path(text)


def read_text(path, encoding=None, errors="strict"):
    """Read UTF-8, UTF-16, UTF-32 or what `encoding` names. Every line ends in a line feed."""
    data = Path(path).read_bytes()
    advice = "save it as UTF-8, or name its encoding, as in --encoding cp1252"
    try:
        text = data.decode(encoding or json.detect_encoding(data), errors)
    except LookupError:
        raise InputError(f"there is no text encoding named {encoding!r}") from None
    except UnicodeDecodeError as problem:
        line = data.count(b"\n", 0, problem.start) + 1
        what = encoding or problem.encoding
        raise InputError(f"line {line} of {path} is not valid {what}; {advice}") from None
    if "\0" in text:
        raise InputError(f"{path} holds null characters, so it is not plain text; {advice}")
    return composed(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def composed(text):
    """Join accents to their letters, so that text that looks the same compares equal."""
    return unicodedata.normalize("NFC", text)


def fetch(model, name):
    """Return the path of one file of a model that is a local folder or a name on the Hub."""
    if Path(model).is_dir():
        path = Path(model, name)
        if not path.is_file():
            raise InputError(f"{model} has no {name}")
        return path
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except (OSError, ValueError) as problem:
        raise InputError(f"could not get {name} of {model}: {problem}") from None


def progress(steps, **options):
    """Show a progress bar. Into a log, it writes only every few seconds."""
    return tqdm(steps, mininterval=0.1 if sys.stderr.isatty() else 5, leave=False, **options)


def new_figure(panels, size=(5.0, 3.8)):
    """Return a figure and its row of axes. It needs no display."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * panels, size[1]), dpi=120, layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def save_figure(figure, path):
    figure.savefig(path)
    print(f"Saved {path}")
