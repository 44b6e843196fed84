"""The benchmark harness refuses to time a wrong result. Nothing here depends on a timing."""

import numpy as np
import pytest

from benchmarks.harness import Case, Contender, Ratio, Result, measure
from benchmarks.report import figure_table, ratio_table

EXPECTED = np.array([1.0, 2.0, 3.0])


def returning(values):
    return lambda: Contender(lambda: [np.array(values)], lambda: None, list, [EXPECTED])


@pytest.mark.parametrize("values", [[1, 2, 3.01], [1, 2, np.nan], [[1, 2, 3]]], ids=str)
def test_a_wrong_result_is_reported_and_not_timed(values):
    case = Case("", {"right": returning(EXPECTED), "wrong": returning(values)}, [])
    result = measure(case, rounds=1)
    assert list(result.seconds) == ["right"]
    assert list(result.wrong) == ["wrong"]


def test_ratios_are_judged_against_their_targets():
    ratios = [
        Ratio("a", "b", 0.5),
        Ratio("b", "a", 1.5),
        Ratio("a", "b", 1 / 4, of="memory"),
        Ratio("b", "a", 1, of="dispatches"),
        Ratio("a", "absent", 2),
        Ratio("b", "absent"),
    ]
    result = Result(seconds={"a": 1.0, "b": 2.0}, peak_bytes={"a": 10, "b": 50})
    result.dispatches = {"a": 6, "b": 6}
    _, rows = ratio_table({"case": (Case("", {}, ratios), result)})
    assert [row[1:] for row in rows] == [
        ["a / b", "0.5", "0.5", "met"],
        ["b / a", "2", "1.5", "MISSED"],
        ["a / b, peak memory", "1/5", "1/4", "met"],
        ["b / a, dispatches", "1", "1", "met"],
        ["a / absent", "", "2", "not measured"],
    ]


def test_sizes_are_shown_and_compared():
    ratios = [Ratio("a.js", "b.js", of="size"), Ratio("a.js", "absent", of="size")]
    results = {"case": (Case("", {}, ratios[:1], sizes={"a.js": 50, "b.js": 2000}), Result())}
    assert figure_table(results)[1] == [["", "a.js 50 bytes; b.js 2,000 bytes"]]
    results["case"][0].ratios = ratios
    assert ratio_table(results)[1] == [["case", "a.js / b.js", "1/40", "", ""]]
