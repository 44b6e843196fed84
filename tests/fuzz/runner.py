"""Runs a program on wgtensor and on the reference, compares them, and shrinks a failure."""

import contextlib
import gc
import re
from typing import NamedTuple

import numpy as np

import wgtensor as wt
from tests.fuzz import reference
from tests.fuzz.programs import REFUSALS, generate, run

TOLERANCE = 2e-3  # Of one plus the tensor's largest magnitude. Finite differences set it.
TINY_POOL = {"cached_bytes": 4096, "per_bucket": 2}  # Blocks are reused at once, or freed.
HEADER = """import wgtensor as wt
from tests.fuzz.programs import bools, floats, ints
check = print
"""


class Failure(NamedTuple):
    kind: str
    detail: str


def _observe(statements, module):
    """What each `check` saw: its tensor's value, whether it requires grad, and its gradient."""
    seen = []

    def check(x):
        grad = None if x.grad is None else x.grad.numpy()
        seen.append({"value": x.numpy(), "requires_grad": x.requires_grad, "grad": grad})

    run(statements, module, check).clear()
    return seen


def _agree(found, right):
    if not isinstance(right, np.ndarray) or not isinstance(found, np.ndarray):
        return found is right
    if (found.shape, found.dtype.kind) != (right.shape, right.dtype.kind):
        return False
    if right.dtype.kind != "f":
        return np.array_equal(found, right)
    known = ~np.isnan(right)
    bound = TOLERANCE * (1 + np.abs(right[known]).max(initial=0))
    return np.isfinite(found).all() and (np.abs(found - right)[known] <= bound).all()


def _active_bytes():
    gc.collect()
    return wt.memory.stats().active_bytes


def failure_of(statements, module=wt):
    """How `module` departs from the reference on this program, or None."""
    expected = _observe(statements, reference)
    limits, before = wt.memory.set_limits(**TINY_POOL), _active_bytes()
    try:
        observed = _observe(statements, module)
        wt.synchronize()
    except Exception as problem:
        with contextlib.suppress(IndexError):
            wt.synchronize()
        text = f"{type(problem).__name__}: {problem}"
        return Failure(re.sub(r"\d+", "", text)[:60], text)
    finally:
        wt.memory.set_limits(**limits._asdict())
    for number, (found, right) in enumerate(zip(observed, expected, strict=True)):
        for field in right:
            if not _agree(found[field], right[field]):
                detail = f"check {number} has the {field}\n{found[field]}\nbut not\n{right[field]}"
                return Failure(field, detail)
    if (leaked := _active_bytes() - before) > 0:
        return Failure("leak", f"{leaked} bytes are still in use")
    return None


def shrink(statements, failure, module=wt):
    """Drop every statement, then every line, that the failure does not need."""
    for split in (False, True, True):
        statements = "\n".join(statements).split("\n") if split else statements
        for position in reversed(range(len(statements))):
            shorter = statements[:position] + statements[position + 1 :]
            with contextlib.suppress(SyntaxError, TypeError, *REFUSALS):
                found = failure_of(shorter, module)
                if found is not None and found.kind == failure.kind:
                    statements, failure = shorter, found
    return statements, failure


def report(seed, module=wt):
    """None if the seed's program is right; else the seed, a short program and what went wrong."""
    statements = generate(seed)
    failure = failure_of(statements, module)
    if failure is None:
        return None
    statements, failure = shrink(statements, failure, module)
    return f"Seed {seed} fails:\n\n{HEADER}" + "\n".join(statements) + f"\n\n{failure.detail}"
