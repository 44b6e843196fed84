"""Reads a user's edge list. pandas parses it, and this finds the header and the two ends."""

import io
import itertools
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from common import InputError, read_text

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*\.?|[.,]\d+)([eE][-+]?\d+)?%?")
FRACTION = re.compile(r"[-+]?(0|\d*(?![.,]\d{3}$))[.,]0*[1-9]\d*")  # 1,234 may be a thousand.
DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?")
COMMENT = re.compile(r" *([#%]+|//)(\s|$)")  # Only with a space, so that a hashtag can be a node.
TITLE = r"#?(({})([ _]?node)?([ _]?id)?|(node|id)[ _]?[{}])"
END_TITLES = [
    re.compile(TITLE.format("source|src|from|start|head", "1a"), re.IGNORECASE),
    re.compile(TITLE.format("target|dst|dest|destination|to|end|tail", "2b"), re.IGNORECASE),
]
MOST_TITLE_ROWS = 20
ENOUGH_ROWS = 10  # For a pattern in a column to be no accident.


class EdgeList(NamedTuple):
    names: list[str]
    edges: np.ndarray  # 2 x edges, of positions in `names`
    notes: list[str]  # How the file was read, for the user to check.


class Table(NamedTuple):
    """Each distinct text is kept once, so that the checks compare numbers."""

    texts: np.ndarray  # The first is empty.
    cells: np.ndarray  # rows x columns, of positions in `texts`
    lines: np.ndarray  # For each row.

    def row(self, at):
        return self.texts[np.trim_zeros(self.cells[at], "b")].tolist()

    def only(self, rows):
        return Table(self.texts, self.cells[rows], self.lines[rows])


def read(path, has_header=None, encoding=None, delimiter=None, columns=None):
    """Take the `columns`, counted from 1, or those titled source and target, or the first two."""
    # Names need only stay distinct, so an unnamed code page does no harm.
    text = read_text(path, encoding, "strict" if encoding else "backslashreplace")
    # Files that were joined keep their byte order marks, and pasted names their no-break spaces.
    lines = text.replace("\ufeff", "").replace("\xa0", " ").split("\n")
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0]):  # Excel's first line.
        delimiter, lines = delimiter or declared[1], ["" if x == lines[0] else x for x in lines]
    comments = [number for number, line in enumerate(lines, 1) if COMMENT.match(line)]
    for number in comments:
        lines[number - 1] = ""
    try:
        table, delimiter = parsed(lines, delimiter)
        top, header = top_rows(table, has_header)
        body = without_repeats(table, top)
        check_widths(table.only(np.isin(table.lines, body.lines) | header), lines, delimiter)
        titles = table.row(header.argmax()) if header.any() else []
        ends = chosen_columns(body, titles, columns)
        edges, used = pd.factorize(body.cells[:, ends].ravel())
        names, edges = table.texts[used].tolist(), edges.reshape(-1, 2)
        check_names(names, edges, body.lines, delimiter, is_guessing=has_header is None)
    except InputError as problem:
        raise InputError(f"{path}: {problem}") from None

    shown = [f"{n + 1} ({titles[n]!r})" if n < len(titles) else f"{n + 1}" for n in ends]
    notes = [
        f"Delimiter: {name_of(delimiter)}; columns {' and '.join(shown)}; "
        f"the first edge is from {names[0]!r} to {names[edges[0, 1]]!r}"
    ]
    if re.search(r"\\x[89a-f]", text):
        notes.append("Bytes that are not UTF-8 stand as \\xNN in the names; see --encoding")
    if titles:
        notes.append(f"Took {titles} for a header; if it is an edge, pass --no-header")
    unused = np.setdiff1d(table.lines[~header], body.lines, assume_unique=True)
    if skipped := sorted([*comments, *unused]):
        listed = ", ".join(map(str, skipped[:10])) + ", ..." * (len(skipped) > 10)
        notes.append(f"Lines skipped as comments, titles or repeated headers: {listed}")
    return EdgeList(names, edges.T, notes)


def name_of(delimiter):
    return next((name for name, mark in DELIMITERS.items() if mark == delimiter), repr(delimiter))


def parsed(lines, delimiter):
    """The rows that are not blank, and their delimiter."""
    if not (filled := [line for line in lines if line.strip("\t ,;|")]):
        raise InputError("there are no edges")
    delimiter = delimiter or guessed_delimiter(filled[:2000])
    delimiter = DELIMITERS.get(delimiter, delimiter.replace("\\t", "\t"))
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        choices = f"one ASCII character other than a quote, or one of {', '.join(DELIMITERS)}"
        raise InputError(f"--delimiter must be {choices}, not {delimiter!r}")
    # pandas takes the width from the first line, which in the file may be a title.
    width = max(len(x.split(delimiter if delimiter != " " else None)) for x in filled[:100])
    source = io.BytesIO("\n".join([delimiter.join("x" * width), *lines]).encode())
    sep = r"\s+" if delimiter == " " else delimiter
    as_typed = {"header": None, "dtype": object, "na_filter": False, "skip_blank_lines": False}
    try:
        frame = pd.read_csv(source, sep=sep, skipinitialspace=True, **as_typed)
    except pd.errors.ParserError as problem:
        if found := re.search(r"line (\d+), saw (\d+)", str(problem)):
            problem = f"line {int(found[1]) - 1} has {found[2]} fields, more than those above it"
        elif found := re.search(r"inside string starting at row (\d+)", str(problem)):
            problem = f"line {found[1]} opens quotes that never close"
        raise InputError(problem) from None
    codes, texts = pd.factorize(frame.to_numpy()[1:].ravel())
    breaks = np.array([text.count("\n") for text in texts])[codes].reshape(-1, width).sum(1)
    stripped, texts = pd.factorize(np.array(["", *map(str.strip, texts)], object))
    cells = stripped[1:][codes].reshape(-1, width)
    table = Table(texts, cells, (breaks + 1).cumsum() - breaks)
    return table.only(cells.any(1)), delimiter


def guessed_delimiter(sample):
    """A delimiter gives the lines one number of fields. But so may a mark within the names."""
    # A mark within quotes parts nothing, and neither do the spaces around a mark.
    bare = [re.sub(r'"([^"]*)"', lambda x: re.sub(r"\W", "_", x[1]), line) for line in sample]
    bare = [re.sub(r"\s*([,;|])\s*| *(\t) *|( ) +", r"\1\2\3", x.strip(" ")) for x in bare]
    rows, fits = {}, {}
    for mark in DELIMITERS.values():
        each = (line.split(mark) for line in bare)
        rows[mark] = [row for row in each if sum(map(bool, row)) > 1]
        fits[mark] = max(Counter(map(len, rows[mark])).values(), default=0)
    if not (best := max(fits.values())):
        raise InputError(f"{sample[0]!r} has one field, but needs two; pass --delimiter")
    rivals = [mark for mark in fits if fits[mark] > best / 2]
    marks = set(rivals) - {" "}  # Unlike a space, these are odd within a name.
    for is_likely in (
        lambda mark: mark != " " and any(map(titled_columns, rows[mark][:MOST_TITLE_ROWS])),
        lambda mark: {row[0] for row in rows[mark]} & {row[1] for row in rows[mark]},
        lambda mark: mark == "\t",  # Names seldom hold one.
        lambda mark: fits[mark] >= 0.9 * best,
        lambda mark: marks.isdisjoint("".join(a + b for a, b, *_ in rows[mark])),
        lambda mark: mark != "," or any(re.search(r"\D,|,\D", x) for x in bare),  # Not decimals.
    ):
        rivals = [*filter(is_likely, rivals)] or rivals
    if len(rivals) > 1:
        flags = " or ".join(f"--delimiter {name_of(mark)}" for mark in rivals)
        raise InputError(f"a line such as {sample[-1]!r} can be split in two ways; pass {flags}")
    return rivals[0]


def titled_columns(fields):
    """Where the row has the usual titles for the two ends, if it does."""
    found = [[n for n, x in enumerate(fields) if title.fullmatch(x)] for title in END_TITLES]
    return [columns[0] for columns in found] if all(found) else None


def top_rows(table, has_header):
    """How many rows lie above the first edge, and a mask of the header among them."""
    cells, rows = table.cells, np.arange(len(table.cells))

    def is_apart(at):
        """Whether its first two fields are words that no other row has, even with other digits."""
        first = cells[at][cells[at] > 0][:2]
        numbered = [re.sub(r"\d+", "0", x) for x in table.texts[first] if re.search(r"\d", x)]
        is_like_the_last = any(re.sub(r"\d+", "0", x) in numbered for x in table.row(-1))
        if is_like_the_last or any(map(NUMBER.fullmatch, table.texts[first])):
            return False
        return (cells[np.isin(cells, first).any(1)] == cells[at]).all()

    def may_be_header(at):
        return at < len(rows) - 1 and is_apart(at) and not any(map(NUMBER.fullmatch, table.row(at)))

    def is_over_numbers(at):
        below = table.texts[cells[at + 2 : at + 200]].T
        return may_be_header(at) and any(
            len(column) and all(map(NUMBER.fullmatch, column)) for column in below[cells[at] > 0]
        )

    if has_header is False:
        return 0, rows < 0
    apart = len([*itertools.takewhile(is_apart, rows[:MOST_TITLE_ROWS])])
    at = next((at for at in rows[: apart + 1] if titled_columns(table.row(at))), None)
    if at is None:
        at = next((at for at in rows[: apart + 1] if np.count_nonzero(cells[at]) > 1), 0)
        titles = cells[at, cells.any(0)]
        # pandas and R give the column of row numbers an empty title.
        is_over_index = len(titles) > 2 and not titles[0] and titles[1:].all()
        if not (has_header or is_over_index or may_be_header(at)):
            return at, rows < 0
        while is_over_numbers(at + 1):  # Only the lowest row need have a title for each column.
            at += 1
        if has_header is None and not is_over_index and may_be_header(at + 1):
            raise InputError(
                f"lines {table.lines[at]} and {table.lines[at + 1]} may each be titles or an edge, "
                "since their names never come again; leave at most one row of titles, and pass "
                "--header or --no-header"
            )
    return at + 1 + is_over_numbers(at + 1), rows == at  # A row of units may follow.


def without_repeats(table, top):
    """The rows below the `top` ones, less the copies of those that joined files bring."""
    is_kept = np.ones(len(table.cells), bool)
    if top:
        folded = pd.factorize(np.array([*map(str.lower, table.texts)], object))[0][table.cells]
        is_kept = np.all([(folded != row).any(1) for row in folded[:top]], axis=0)
    if not is_kept.any():
        raise InputError("there is a header but no edges")
    return table.only(is_kept)


def check_widths(table, lines, delimiter):
    """A name with a delimiter in it would shift the columns. pandas fills short rows up."""
    widths = table.cells.shape[1] - (table.cells[:, ::-1] > 0).argmax(1)
    most = widths.max()
    for line, width in zip(table.lines[widths < most], widths[widths < most]):
        if delimiter == " " or (width := lines[line - 1].count(delimiter) + 1) < most:
            widest = table.lines[widths.argmax()]
            raise InputError(f"line {widest} has {most} fields, but line {line} has {width}")


def chosen_columns(body, titles, given):
    filled = [n for n, used in enumerate(body.cells.any(0)) if used or any(titles[n : n + 1])]
    if given:
        if len(set(given)) != 2 or not all(1 <= number <= filled[-1] + 1 for number in given):
            raise InputError(f"--columns must be two different numbers from 1 to {filled[-1] + 1}")
        return [number - 1 for number in given]
    if titled := titled_columns(titles):
        return titled
    if titles and len(filled) > 2 and not titles[filled[0]]:
        filled = filled[1:]
    undated = [n for n in filled if not all(map(DATE.fullmatch, body.texts[body.cells[:100, n]]))]
    filled = undated if len(undated) > 1 else filled
    if len(filled) < 2:
        raise InputError(f"line {body.lines[0]} has one field, but needs two; pass --delimiter")
    if len(body.cells) >= ENOUGH_ROWS and (doubt := doubt_about_ends(body, filled)):
        raise InputError(f"{doubt}; name the columns of the two ends, as in --columns 2 3")
    return filled[:2]


def doubt_about_ends(body, filled):
    """Why the first two of the `filled` columns may not be the ends of the edges."""
    has_others = len(filled) > 2
    for column in filled[:2]:
        cells, values = body.cells[:, column], body.texts[body.cells[:, column]]
        if has_others and (cells == cells[0]).all():
            return f"column {column + 1} is always {values[0]!r}, so it may hold no nodes"
        if len(fractions := [*filter(FRACTION.fullmatch, values[:1000])]) > len(values[:1000]) / 2:
            return f"column {column + 1} has fractions such as {fractions[0]}, as weights do"
        if has_others and any(all(x == str(n) for n, x in enumerate(values, k)) for k in (0, 1)):
            return f"column {column + 1} counts the rows, so it may be an index"
    names = {n: set(body.cells[:, n].tolist()) - {0} for n in filled[:3]}
    if has_others and not names[filled[0]] & names[filled[1]]:
        for a, b in (filled[1:3], filled[0:3:2]):
            # A few shared names may be ratings that look like numbered nodes.
            if len(names[a] & names[b]) > max(len(names[a] | names[b]) / 2, ENOUGH_ROWS):
                return f"columns {a + 1} and {b + 1} share their names, and the first two do not"
    return None


def check_names(names, edges, lines, delimiter, is_guessing):
    """Refuse the rows that are more likely a header, a total or a remark than an edge."""
    uses = dict(zip(names, np.bincount(edges.ravel()).tolist()))
    words = [name for name in names if not NUMBER.fullmatch(name)]

    def row_with(name):
        return (edges == names.index(name)).any(1).argmax()

    def refuse(name, problem):
        raise InputError(f"line {lines[row_with(name)]} {problem}")

    if "" in uses:
        refuse("", "has an empty name for a node")
    for name in names:
        if "\n" in name and delimiter in name.partition("\n")[2]:
            refuse(name, "has a name that runs on into the next edge; check its quotes")
        # pandas writes a column of integers as floats once it has held a missing value.
        if name.endswith(".0") and name[:-2].isdigit() and name[:-2] in uses:
            refuse(name, f"has node {name}, but there is also {name[:-2]}; use one")
    has_few_words = len(edges) >= ENOUGH_ROWS and sum(uses[word] for word in words) <= 2
    advice = "remove it, or pass --header or --no-header to read it as it is"
    for name in words if is_guessing else ():
        if has_few_words:
            refuse(name, f"has {name!r}, but the other nodes are numbers; {advice}")
        if "#" in name and (start := re.split(r"\s+#\s", name)[0]) != name and start in uses:
            refuse(name, f"seems to have a comment in {name!r}; {advice}")
        if uses[name] == 1 and END_TITLES[0].fullmatch(name):
            ends = [names[node] for node in edges[row_with(name)]]
            if titled_columns(ends) and all(uses[end] == 1 for end in ends):
                refuse(name, f"looks like a header, {ends}; {advice}")
