"""Every row's bad calls: the error starts with the name that was called, under any transform."""

from collections import defaultdict
from contextlib import suppress
from itertools import product

import pytest

import wgtensor as wt
from tests.ops.compare import noting, tensor32
from tests.ops.rows import method
from tests.ops.table import OPS
from wgtensor.cells.base import MAX_RANK

SUBSCRIPT_NAMES = {"__getitem__": "index", "__setitem__": "index_put"}


def is_float(tensor):
    return tensor.dtype is wt.float32


def eager(call, tensors):
    call(*tensors)


def computed(call, tensors):
    """The host does not know the range of a computed index, so the device finds the bad one."""
    call(*[wt.where(wt.tensor(True), x, x) for x in tensors])


def tracked(call, tensors):
    call(*[x.requires_grad_().clone() if is_float(x) else x for x in tensors])


def mapped(call, tensors):
    wt.vmap(lambda _, *rows: call(*rows))(
        wt.zeros(2), *[x.expand(2, *x.shape).clone() for x in tensors]
    )


def of_floats(call, tensors):
    """The call as a function of its floats, with a scalar result, and those floats."""

    def function(anchor, *floats):
        remaining = iter(floats)
        call(*[next(remaining).clone() if is_float(x) else x for x in tensors])
        return anchor * 2

    return function, (wt.tensor(1.0), *filter(is_float, tensors))


def grad(call, tensors):
    function, floats = of_floats(call, tensors)
    wt.func.grad(function, tuple(range(len(floats))))(*floats)


def jvp(call, tensors):
    function, floats = of_floats(call, tensors)
    wt.func.jvp(function, floats, floats)


def compiled(call, tensors):
    wt.compile(call)(*tensors)


def fused(call, tensors):
    wt.compiler.fuse(call)(*tensors)


def bad_calls():
    """For each name, the bad calls that its rows list, with the function to make them with.

    A method is the same object as its function, and the rows of one op share many bad calls.
    """
    found = defaultdict(dict)
    for op in OPS:
        for name, bad in product((op.name, *op.aliases), op.bad):
            call = bad, op.dtypes[0], op.spellings(name)[0]
            found[SUBSCRIPT_NAMES.get(name, name)][repr(bad), op.dtypes[0]] = call
            if op.in_place:
                found[f"{name}_"][repr(bad), op.dtypes[0]] = bad, op.dtypes[0], method(f"{name}_")
    return {name: list(calls.values()) for name, calls in found.items()}


BAD_CALLS = bad_calls()


def check(bad, name, spelling, run, tensors):
    with pytest.raises(Exception) as raised:
        run(lambda *given: bad.call(spelling, given), tensors)
        wt.synchronize()
    if "() got an unexpected keyword" in str(raised.value):
        assert str(raised.value).startswith((f"{name}(", f"{name}: "))
        return  # Python's own message, for an alias that lacks an option.
    assert str(raised.value).startswith(f"{name}: ")
    if not isinstance(raised.value, bad.error):
        # vmap and compile refuse an op whose shape depends on data. It may have queued its check.
        assert run in (mapped, compiled) and raised.type is RuntimeError
        with suppress(bad.error):
            wt.synchronize()


@pytest.mark.parametrize("name", BAD_CALLS)
def test_errors_start_with_the_name_that_was_called(name):
    runs = eager, computed, tracked, mapped, grad, jvp, compiled, fused
    for (bad, dtype, spelling), run in product(BAD_CALLS[name], runs):
        arrays = bad.draw(dtype)
        if run is not mapped or all(array.ndim < MAX_RANK for array in arrays):
            with noting(bad, run):
                check(bad, name, spelling, run, [tensor32(array) for array in arrays])
