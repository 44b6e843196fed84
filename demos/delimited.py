"""Splits a text file into rows of fields, at the delimiter that its lines agree on."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from common import InputError, read_text

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
SAMPLE = 2000  # Lines, from all over the file.
NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*\.?|[.,]\d+)([eE][-+]?\d+)?%?")
COMMENT = re.compile(r" *([#%]+|//)(\s|$)")  # Only with a space, so that a hashtag can be a field.
DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's first line.


class Row(NamedTuple):
    line: int
    fields: list[str]


class Table(NamedTuple):
    rows: list[Row]  # Those that are not blank.
    delimiter: str
    comments: list[int]  # Their lines.


def name_of(delimiter: str) -> str:
    return next((name for name, mark in DELIMITERS.items() if mark == delimiter), repr(delimiter))


def read(
    path: str, encoding: str | None, delimiter: str | None, is_header: Callable[[list[str]], object]
) -> Table:
    """`delimiter` is a character or one of `DELIMITERS`. A header helps to guess it."""
    # Files that were joined keep their byte order marks.
    lines = [line.strip(" \ufeff") for line in read_text(path, encoding).split("\n")]
    if declared := DECLARATION.fullmatch(lines[0]):
        delimiter = delimiter or declared[1]
        lines = ["" if DECLARATION.fullmatch(line) else line for line in lines]
    if delimiter is None:
        delimiter = guessed_delimiter(path, lines, is_header)
    delimiter = DELIMITERS.get(delimiter, delimiter.replace("\\t", "\t"))
    if len(delimiter) != 1 or delimiter in '"\r\n':
        choices = f"one character other than a quote, or one of {', '.join(DELIMITERS)}"
        raise InputError(f"--delimiter must be {choices}, not {delimiter!r}")
    return parsed(path, lines, delimiter)


def parsed(path: str, lines: list[str], delimiter: str) -> Table:
    table = Table([], delimiter, [])
    start = 0  # The first line of the row that is being read, if one is.

    def without_comments() -> Iterator[str]:
        nonlocal start
        for number, line in enumerate(lines, 1):
            if not start and COMMENT.match(line):
                table.comments.append(number)
            else:
                start = start or number
                yield line + "\n"

    reader = csv.reader(without_comments(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(fields := [field.strip() for field in row]):
                table.rows.append(Row(start, fields))
            start = 0
    except csv.Error as problem:
        advice = f"check its quotes ({problem})"
        raise InputError(f"line {start} of {path} cannot be read; {advice}") from None
    return table


def guessed_delimiter(path: str, lines: list[str], is_header: Callable[[list[str]], object]) -> str:
    """A delimiter gives the lines one number of fields. But so may a mark within the fields."""
    filled = [(n, x) for n, x in enumerate(lines, 1) if x.strip("\t ,;|") and not COMMENT.match(x)]
    if not filled:
        return ","
    sample = [bare(line) for _, line in filled[:: -(-len(filled) // SAMPLE)]]
    rows = {mark: [line.split(mark) for line in sample] for mark in DELIMITERS.values()}
    fits = {mark: agreeing(each) for mark, each in rows.items()}
    if not (best := max(fits.values())):
        problem = "has one field, but needs two; name what parts them with --delimiter"
        raise InputError(f"line {filled[0][0]} of {path} {problem}")
    rivals = [mark for mark, fit in fits.items() if fit > best / 2]

    top = [re.sub(r'"', "", line) for _, line in filled[:20]]
    titled = [m for m in rivals if any(is_header([*map(str.strip, x.split(m))]) for x in top)]
    # Spaces in a header may well be within its titles.
    if len(titled := [mark for mark in titled if mark != " "]) == 1:
        return titled[0]
    if "\t" in rivals:  # Fields seldom hold one.
        return "\t"
    if "," in rivals and any(has_decimal_commas(rows[mark]) for mark in rivals if mark != ","):
        rivals.remove(",")
    if " " in rivals:
        # Names often hold spaces, and then the real delimiter turns up among the first words.
        words = "".join(word for row in rows[" "] for word in row[:2])
        if any(mark in words and fits[mark] >= 0.9 * fits[" "] for mark in rivals):
            rivals.remove(" ")
    # A few odd lines settle nothing, since they may be titles or mistakes.
    rivals = [mark for mark in rivals if fits[mark] >= 0.9 * max(map(fits.get, rivals))]
    if len(rivals) > 1:
        number, line = next((x for x in filled if all(m in x[1] for m in rivals)), filled[0])
        names = [name_of(mark) for mark in rivals]
        raise InputError(
            f"the delimiter of {path} may be {' or '.join(names)}, as in line {number}, {line!r}; "
            f"pass {' or '.join(f'--delimiter {name}' for name in names)}"
        )
    return rivals[0]


def bare(line: str) -> str:
    """The line without what cannot part its fields: quoted text, and padding around a mark."""
    line = re.sub(r'"[^"]*"', "x", line)
    return re.sub(r" +", " ", re.sub(r"\s*([,;|])\s*| *(\t) *", r"\1\2", line))


def agreeing(rows: list[list[str]]) -> int:
    """How many rows have the commonest number of fields, of those with two that are not empty."""
    widths = Counter(len(row) for row in rows if sum(map(bool, row)) > 1)
    return max(widths.values(), default=0)


def has_decimal_commas(rows: list[list[str]]) -> bool:
    """Whether nearly all commas lie in numbers past the first two fields."""
    holders = (enumerate(row) for row in rows)
    found = [
        column > 1 and bool(NUMBER.fullmatch(field))
        for column, field in itertools.chain.from_iterable(holders)
        if "," in field
    ]
    return sum(found) >= 0.9 * len(found)
