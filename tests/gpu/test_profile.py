"""`wt.profile`: one event for each dispatch, named after the op that the user called."""

import json

import pytest

import wgtensor as wt
from tests.gpu.support import counted
from wgtensor.gpu.timing import QUERIES_PER_SET


def work(x):
    return wt.segment_sum(wt.matmul(x, x).exp(), wt.arange(8) % 2, 2)


def test_events_cover_the_block_in_order():
    x = wt.eye(8)
    expected = work(x).tolist()
    with wt.profile() as profile, counted() as cost:
        found = work(x)
    x.sin()
    assert found.tolist() == expected
    assert len(profile.events) == cost.dispatches
    names = list(dict.fromkeys(event.name for event in profile.events))
    assert (names[:2], names[-1]) == (["matmul", "exp"], "segment_sum")
    assert all(0 <= event.start_ns <= event.end_ns for event in profile.events)
    assert profile.events[-1].end_ns > profile.events[0].start_ns


def test_table_and_chrome_trace_hold_the_events(tmp_path):
    x = wt.ones(1000)
    with wt.profile() as profile:
        x.exp().exp().sin()
    rows = [line.split() for line in profile.table().splitlines()[1:]]
    assert sorted((row[0], row[2]) for row in rows) == [("exp", "2"), ("sin", "1")]
    profile.export_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(each["name"], each["ph"], each["ts"], each["dur"]) for each in trace] == [
        (event.name, "X", event.start_ns / 1e3, (event.end_ns - event.start_ns) / 1e3)
        for event in profile.events
    ]


def test_more_events_than_one_query_set_holds():
    x = wt.zeros(1)
    with wt.profile() as profile:
        for _ in range(QUERIES_PER_SET // 2 + 1):
            x = x + 1
    assert len(profile.events) == x.item() == QUERIES_PER_SET // 2 + 1


def test_a_plans_dispatches_are_timed():
    x, compiled = wt.eye(8), wt.compile(work)
    compiled(x)
    with wt.profile() as profile, counted() as cost:
        compiled(x)
    assert len(profile.events) == cost.dispatches > 0


def test_empty_failed_and_nested_profiles():
    with pytest.raises(ZeroDivisionError), wt.profile():
        wt.ones(1) + 1 / 0
    with wt.profile() as profile, pytest.raises(RuntimeError, match="another profile"):
        wt.profile().__enter__()
    assert profile.events == [] and len(profile.table().splitlines()) == 1
