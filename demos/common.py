"""Command line, file and plotting helpers that the demos share."""

import argparse
import codecs
import sys
import unicodedata
from pathlib import Path

from tqdm import tqdm

import wgtensor as wt

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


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


def read_text(path, encoding=None):
    """Read UTF-8, or what a byte order mark or `encoding` names. Every line ends in a line feed."""
    data = Path(path).read_bytes()
    marked = (name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark))
    encoding = next(marked, encoding or "utf-8")
    advice = "save it as UTF-8, or name its encoding, as in --encoding cp1252"
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InputError(f"there is no text encoding named {encoding!r}") from None
    except UnicodeDecodeError as problem:
        line = data.count(b"\n", 0, problem.start) + 1
        raise InputError(f"line {line} of {path} is not valid {encoding}; {advice}") from None
    if "\0" in text:
        raise InputError(f"{path} is binary, or UTF-16 without a byte order mark; {advice}")
    return composed(text.replace("\r\n", "\n").replace("\r", "\n"))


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
