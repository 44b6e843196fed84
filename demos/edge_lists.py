"""Reads a user's edge list: delimited text, with or without a header, with any names for nodes."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import delimited
from common import InputError
from delimited import NUMBER, Row

SOURCE_TITLE = re.compile(r"(source|src|from|start|head)([ _]?node)?([ _]?id)?|(node|id)[ _]?[1a]")
TARGET_TITLE = re.compile(
    r"(target|dst|dest(ination)?|to|end|tail)([ _]?node)?([ _]?id)?|(node|id)[ _]?[2b]"
)
MOST_TITLE_ROWS = 20
ENOUGH_ROWS = 10  # For a pattern in a column to be no accident.


class EdgeList(NamedTuple):
    names: list[str]
    edges: np.ndarray  # 2 x edges, of positions in `names`
    notes: list[str]  # How the file was read, for the user to check.


def read(
    path: str,
    has_header: bool | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    columns: Sequence[int] | None = None,
) -> EdgeList:
    """Take the `columns`, counted from 1, or those titled source and target, or the first two."""
    table = delimited.read(path, encoding, delimiter, titled_columns)
    if not table.rows:
        raise InputError(f"{path} has no edges")
    top, header = top_rows(path, table.rows, has_header)
    repeats = {folded(row) for row in top}  # Files that were joined each bring their own.
    rows = [row for row in table.rows[len(top) :] if not repeats or folded(row) not in repeats]
    if not rows:
        raise InputError(f"{path} has a header but no edges")
    check_widths(path, [header, *rows] if header else rows)
    ends = chosen_columns(path, header, rows, columns)
    pairs = [Row(line, [fields[column] for column in ends]) for line, fields in rows]
    check_names(path, pairs, is_guessing=has_header is None)
    numbers: dict[str, int] = {}
    edges = [[numbers.setdefault(name, len(numbers)) for name in pair.fields] for pair in pairs]

    shown = [f"{n + 1} ({header.fields[n]!r})" if header else f"{n + 1}" for n in ends]
    notes = [
        f"Delimiter: {delimited.name_of(table.delimiter)}; columns {' and '.join(shown)}; "
        f"the first edge is from {pairs[0].fields[0]!r} to {pairs[0].fields[1]!r}"
    ]
    if header:
        notes.append(f"Took {header.fields} for a header; if it is an edge, pass --no-header")
    used = {row.line for row in (header, *rows) if row}
    if skipped := sorted({*table.comments, *(row.line for row in table.rows)} - used):
        listed = ", ".join(map(str, skipped[:10])) + ", ..." * (len(skipped) > 10)
        notes.append(f"Lines skipped as comments, titles or repeated headers: {listed}")
    return EdgeList(list(numbers), np.array(edges).T, notes)


def folded(row: Row) -> tuple[str, ...]:
    return tuple(field.lower() for field in row.fields)


@functools.cache
def role_of(title: str) -> str | None:
    title = title.lower().lstrip("#")
    return "source" if SOURCE_TITLE.fullmatch(title) else TARGET_TITLE.fullmatch(title) and "target"


def titled_columns(fields: list[str]) -> list[int] | None:
    """Where the row has the usual titles for the two ends, if it does."""
    roles = [role_of(field) for field in fields]
    is_titled = "source" in roles and "target" in roles
    return [roles.index("source"), roles.index("target")] if is_titled else None


def top_rows(path: str, rows: list[Row], has_header: bool | None) -> tuple[list[Row], Row | None]:
    """The rows above the first edge, and the header among them."""
    if has_header is False:
        return [], None
    uses = Counter(name for fields in {tuple(row.fields) for row in rows} for name in set(fields))
    filled = [n for n in range(max(len(x.fields) for x in rows)) if has_values(rows, n)]

    def is_apart(row: Row) -> bool:
        """Whether it has words for its first fields, and no other row has those."""
        words = [field for field in [x for x in row.fields if x][:2] if not NUMBER.fullmatch(field)]
        return bool(words) and all(uses[word] == 1 for word in words)

    def is_title(row: Row) -> bool:
        return is_apart(row) and sum(map(bool, row.fields)) == 1

    def is_over_numbers(at: int) -> bool:
        below = [row.fields for row in rows[at + 1 : at + 200] if not is_apart(row)]
        return any(
            word and not NUMBER.fullmatch(word) and is_numeric(below, column)
            for column, word in enumerate(rows[at].fields)
        )

    def may_be_header(at: int) -> bool:
        fields = rows[at].fields if at < len(rows) - 1 else None
        return bool(fields) and is_apart(rows[at]) and not any(map(NUMBER.fullmatch, fields[2:]))

    def is_index_header(row: Row) -> bool:
        """pandas and R give the column of row numbers an empty title."""
        rest = [row.fields[n] for n in filled[1:] if n < len(row.fields)]
        return len(rest) > 1 and all(rest) and not row.fields[filled[0]]

    apart = next((at for at, row in enumerate(rows) if not is_apart(row)), len(rows))
    first = next((at for at, row in enumerate(rows) if not is_title(row)), 0)
    candidates = range(min(apart + 1, len(rows), MOST_TITLE_ROWS))
    at = next((at for at in candidates if titled_columns(rows[at].fields)), None)
    if at is None:
        at = first
        if not (has_header or is_index_header(rows[at]) or may_be_header(at)):
            return rows[:at], None
        # Only the lowest of several rows of titles need have one for each column.
        while may_be_header(at + 1) and is_over_numbers(at + 1):
            at += 1
        if has_header is None and may_be_header(at + 1) and not is_index_header(rows[at]):
            raise InputError(
                f"lines {rows[at].line} and {rows[at + 1].line} of {path} may each be titles or an "
                "edge, since their names never come again; leave at most one row of titles, and "
                "pass --header or --no-header"
            )
    has_units = may_be_header(at + 1) and is_over_numbers(at + 1)
    return rows[: at + 1 + has_units], rows[at]


def has_values(rows: list[Row], column: int) -> bool:
    return any(column < len(row.fields) and row.fields[column] for row in rows)


def is_numeric(rows: list[list[str]], column: int) -> bool:
    return bool(rows) and all(column < len(row) and NUMBER.fullmatch(row[column]) for row in rows)


def check_widths(path: str, rows: list[Row]) -> None:
    first_line, first = rows[0]
    for line, fields in rows:
        if len(fields) != len(first):
            counts = f"{len(fields)} where line {first_line} has {len(first)}"
            raise InputError(f"line {line} of {path} has another number of fields: {counts}")


def chosen_columns(
    path: str, header: Row | None, rows: list[Row], given: Sequence[int] | None
) -> list[int]:
    width = len(rows[0].fields)
    if given:
        if len(set(given)) != 2 or not all(1 <= number <= width for number in given):
            raise InputError(f"--columns must be two different numbers from 1 to {width}")
        return [number - 1 for number in given]
    if header and (titled := titled_columns(header.fields)):
        return titled
    filled = [n for n in range(width) if has_values([header, *rows] if header else rows, n)]
    if header and len(filled) > 2 and not header.fields[filled[0]]:
        return filled[1:3]
    if len(filled) < 2:
        problem = "has one field, but needs two; name what parts them with --delimiter"
        raise InputError(f"line {rows[0].line} of {path} {problem}")
    if len(rows) >= ENOUGH_ROWS:
        for column in filled[:2]:
            values = [row.fields[column] for row in rows]
            if problem := why_no_nodes(values, has_other_columns=len(filled) > 2):
                advice = "name the columns of the two ends, as in --columns 2 3"
                raise InputError(f"column {column + 1} of {path} {problem}; {advice}")
    return filled[:2]


def why_no_nodes(values: list[str], has_other_columns: bool) -> str | None:
    if has_other_columns and len(set(values)) == 1:
        return f"is always {values[0]!r}, so it may hold no nodes"
    if sum(map(is_fraction, values)) > len(values) / 2:
        return f"has fractions such as {next(filter(is_fraction, values))}, so it may hold weights"
    counts = any(all(x == str(n) for n, x in enumerate(values, start)) for start in (0, 1))
    if has_other_columns and counts:
        return "counts the rows, so it may be an index"
    return None


def is_fraction(text: str) -> bool:
    """Three digits after the mark may as well be thousands."""
    found = re.fullmatch(r"[-+]?(\d*)[.,](\d+)", text)
    return bool(found and int(found[2]) and (len(found[2]) != 3 or found[1] == "0"))


def check_names(path: str, pairs: list[Row], is_guessing: bool) -> None:
    """Refuse the rows that are more likely a header, a total or a remark than an edge."""
    uses = Counter(name for pair in pairs for name in pair.fields)
    words = {name for name in uses if not NUMBER.fullmatch(name)}
    has_few_words = len(pairs) >= ENOUGH_ROWS and sum(uses[word] for word in words) <= 2
    for line, ends in pairs:
        where = f"line {line} of {path}"
        if not all(ends):
            raise InputError(f"{where} has an empty name for a node")
        for name in ends:
            # pandas writes a column of integers as floats once it has held a missing value.
            if name.endswith(".0") and name[:-2].isdigit() and name[:-2] in uses:
                raise InputError(f"{where} has node {name}, but there is also {name[:-2]}; use one")
        if not is_guessing:
            continue
        advice = "remove it, or pass --header or --no-header to read it as it is"
        if titled_columns(ends) and all(uses[name] == 1 for name in ends):
            raise InputError(f"{where} looks like a header, {ends}; {advice}")
        for name in words.intersection(ends):
            if has_few_words:
                raise InputError(f"{where} has {name!r}, but the other nodes are numbers; {advice}")
            if (
                "#" in name
                and (start := re.split(r"\s#\s", name)[0]) != name
                and start.strip() in uses
            ):
                raise InputError(f"{where} seems to have a comment in {name!r}; {advice}")
