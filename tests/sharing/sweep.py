"""Exports a call with all its sizes left to the page, and compares it with Python at other sizes.

`make export-sweep ARGS="[name ...]"` does so for the table of ops.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import wgtensor as wt
from tests.ops.rows import as_tuple
from tests.ops.table import OPS
from tests.sharing import page

OTHER_SIZES = 0, 1, 2, 8, 21


class Refused(Exception):
    """The export said why it cannot take the call."""


def _exported(function, tensors, folder):
    """Equal sizes share a name. Gives those that the function leaves free."""
    free = {size for x in tensors for size in x.shape if size > 1}
    while True:
        shapes = [{n: str(size) for n, size in enumerate(x.shape) if size in free} for x in tensors]
        try:
            wt.manual_seed(0)
            wt.export(function, tensors, folder, dynamic_shapes=shapes)
            return sorted(free)
        except RuntimeError as problem:
            if "cannot run in a page" not in str(problem):
                raise
            if not (fixed := re.search(r"fixes the size '(\d+)'", str(problem))):
                raise Refused(str(problem)) from None
            free.remove(int(fixed[1]))


def _outcome(function):
    try:
        return function()
    except Exception as problem:
        return problem


def faults_of(function, arrays, folder, to_tensor=wt.tensor, reference=None):
    """`function` takes tensors and gives a tuple of them. Where one side raises, both must."""
    free = _exported(function, [to_tensor(x) for x in arrays], folder)
    changes = [{}, *[{old: new} for old in free for new in OTHER_SIZES]]
    changes += [dict.fromkeys(free, size) for size in (1, 4)] * (len(free) > 1)
    for change in changes:
        given = [np.resize(x, [change.get(size, size) for size in x.shape]) for x in arrays]
        wt.manual_seed(0)
        expected = _outcome(
            lambda given=given: [
                x.detach().cpu().numpy() for x in (reference or function)(*map(to_tensor, given))
            ]
        )
        for tuning in page.TUNINGS:
            found = _outcome(lambda given=given, tuning=tuning: page.Model(folder, tuning)(*given))
            if not _agree(found, expected):
                yield f"{tuning}, with {change}: {found!r} for {expected!r}"


def _agree(found, expected):
    if isinstance(found, Exception) or isinstance(expected, Exception):
        return isinstance(found, page.PageError) and isinstance(expected, Exception)
    return all(
        a.shape == b.shape and a.dtype == b.dtype and np.allclose(a, b, 1e-4, 1e-4, equal_nan=True)
        for a, b in zip(found, expected, strict=True)
    )


def faults_of_op(op, sample, folder):
    """With the gradients of its floats too."""

    def call(*tensors):
        return tuple(x for x in op.run(sample, tensors) if isinstance(x, wt.Tensor))

    def with_gradients(*tensors):
        tensors = [x.clone().requires_grad_(x.is_floating_point()) for x in tensors]
        results, wanted = call(*tensors), [x for x in tensors if x.requires_grad]
        totals = [(x * x).sum() for x in results if x.requires_grad]
        grads = wt.autograd.grad(sum(totals), wanted, allow_unused=True) if totals else ()
        return *results, *[x for x in as_tuple(grads) if x is not None]

    arrays = [x.astype(np.float32) if x.dtype == float else x for x in sample.draw(op.dtypes[0])]
    return list(faults_of(with_gradients if op.differentiable else call, arrays, folder))


def main(names):
    failed = 0
    for op in [x for x in OPS if x.samples[0].operands and (not names or x.name in names)]:
        with tempfile.TemporaryDirectory() as folder:
            faults = _outcome(lambda op=op: faults_of_op(op, op.samples[0], Path(folder)))
        if faults:
            failed += not isinstance(faults, Refused)
            text = repr(faults) if isinstance(faults, Exception) else f"{len(faults)}: {faults[0]}"
            print(op, " ".join(text.split())[:330], flush=True)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
