"""A short run of the fuzzer, and proof that it can find a fault."""

import threading
from types import SimpleNamespace

import pytest

import wgtensor as wt
from tests.fuzz import python_state, threads
from tests.fuzz.formulas import FORMULAS
from tests.fuzz.programs import generate
from tests.fuzz.runner import failure_of, report, shrink


@pytest.mark.parametrize("seed", range(30))
def test_a_random_program_matches_the_reference(seed):
    text = report(seed)
    assert text is None, text


@pytest.mark.parametrize("seed", range(8))
def test_threads_that_share_tensors_match_a_serial_run(seed):
    text = threads.report(seed)
    assert text is None, text


@pytest.mark.parametrize("seed", range(12))
def test_compiled_functions_follow_changes_of_python_state(seed):
    text = python_state.report(seed)
    assert text is None, text


def test_a_stale_result_is_found():
    def stale(function):
        results = []
        return lambda: (results.append(function()), results[0])[1]

    program = ["f = compile(lambda: sim.x + 1)", "check(f())", "sim.x = t(5)", "check(f())"]
    assert python_state.failure_of(program, stale) == "it differs at check 1"


def test_a_lost_update_is_found():
    meet = threading.Barrier(2)

    def wait():
        if threading.current_thread() is not threading.main_thread():
            meet.wait(60)

    racy = ["read = total + 1; wait(); total.copy_(read)"]
    assert "total" in threads.differences([racy, racy], {"wait": wait})


def test_a_seed_always_gives_the_same_program():
    assert generate(3) == generate(3) != generate(4)


@pytest.mark.slow
def test_programs_use_every_op_and_transform():
    # A mistake in the reference would silently reject every statement that uses an op.
    features = ["@wt.compile", "wt.vmap(", "wt.func.grad(", ".backward(", "del ", ".detach()"]
    unseen = [(f".{op}(", f".{op}_(") for op in FORMULAS if op != "getitem"]
    unseen += [(feature,) for feature in features]
    for seed in range(60):
        text = "\n".join(generate(seed))
        unseen = [forms for forms in unseen if not any(form in text for form in forms)]
        if not unseen:
            break
    assert unseen == []


PROGRAM = [
    "x = wt.tensor(floats(1, (3,)), requires_grad=True)",
    "unused = x.sin()",
    "y = wt.where(wt.tensor(bools(2, (3,))), x, x.neg())",
    "y.backward(wt.tensor(floats(3, (3,))), retain_graph=False)",
    "check(unused)",
    "check(y)",
    "check(x)",
]


def with_where(where):
    return SimpleNamespace(tensor=wt.tensor, where=where)


def test_a_wrong_value_is_found_and_shrunk():
    broken = with_where(lambda mask, a, b: wt.where(mask, b, a))
    statements, failure = shrink(PROGRAM, failure_of(PROGRAM, broken), broken)
    assert failure.kind == "value"
    assert statements == [PROGRAM[0], PROGRAM[2], "check(y)"]


def test_a_wrong_gradient_is_found():
    broken = with_where(lambda mask, a, b: wt.where(mask, a, b) + 0.1 * (a - a.detach()))
    assert failure_of(PROGRAM, broken).kind == "grad"


def test_a_leak_is_found():
    kept = []
    broken = with_where(lambda *args: kept.append(args) or wt.where(*args))
    assert failure_of(PROGRAM, broken).kind == "leak"
    assert failure_of(PROGRAM) is None
