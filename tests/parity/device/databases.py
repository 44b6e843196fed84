"""PyTorch's own samples of its ops (`op_db`) and modules (`module_db`), on the device.

`python -m tests.parity.device.databases [name ...] [--dtype float64]` runs them.
"""

import argparse
import collections
import functools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db

from tests.parity.device.comparison import (
    DEVICE,
    assert_as_exact,
    assert_same,
    gradients,
    moved,
    run_module,
    tensors_in,
    widened,
    without_dropout,
)
from tests.parity.device.phases import INVARIANTS

MOST_SAMPLES = 24

OPS = {op.full_name: op for op in op_db if not op.name.startswith("jiterator")}  # It is CUDA's.
MODULES = {each.name: each for each in module_db if torch.float32 in each.dtypes}

# Their values are random or unset, so only shapes and dtypes can agree.
UNREPEATABLE = (
    *("empty", "new_empty", "rand", "normal", "uniform", "bernoulli", "multinomial", "cauchy"),
    *("exponential", "geometric", "log_normal", "resize_", "svd_lowrank", "pca_lowrank"),
    *("nn.functional.dropout", "nn.functional.alpha_dropout", "nn.functional.rrelu"),
    *("nn.functional.feature_alpha_dropout.with_train", "nn.functional.fractional"),
)
WITH_SCRATCH = ("_batch_norm_with_update",)  # Only the first result is defined.
# Some samples cancel large terms, so that the CPU's own float32 result is beyond the tolerance.
ILL_CONDITIONED = ("cov", "layer_norm", "grid_sample", "grid_sampler_2d", "ctc_loss", "CTCLoss")
# In float64 too, the CPU's gradient has float32's 1/6. test_wide_dtypes.py checks the exact one.
ROUNDED_ON_CPU = ("nn.functional.hardsigmoid",)
# The CPU has only about 6 digits of these in float64, so there SciPy's values are the reference.
LOOSE_ON_CPU = (".airy_ai", ".bessel_j0", ".bessel_j1", ".bessel_y0", ".bessel_y1")


class Missing(Exception):
    """The device said clearly that it lacks an op or a dtype."""


def ops_in(dtype):
    """The names of the entries that the CPU supports in a dtype."""
    return [name for name, op in OPS.items() if dtype in op.supported_dtypes("cpu")]


def _spread(samples):
    return samples[:: -(-len(samples) // MOST_SAMPLES) or 1]


def _on_device(function):
    try:
        return function()
    except (NotImplementedError, TypeError) as problem:
        if "webgpu device" not in str(problem):
            raise
        raise Missing(str(problem).partition(". Set")[0]) from None


def _is_random(name, sample):
    dropout = sample.kwargs.get("dropout_p", 0)
    if name == "nn.functional.multi_head_attention_forward":
        dropout = sample.args[9]
    return name.startswith(UNREPEATABLE) or bool(dropout)


def _tolerance(name, dtype):
    is_rounded = name in ROUNDED_ON_CPU and dtype is torch.float64
    return torch.finfo(torch.float32).eps if is_rounded else None


def check_op(name, dtype=torch.float32):
    op = OPS[name]
    torch.manual_seed(0)
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    has_gradient &= dtype.is_floating_point or dtype.is_complex
    samples = op.sample_inputs("cpu", dtype, requires_grad=has_gradient)
    missing = None
    for sample in _spread(list(samples)):
        given = sample.input, sample.args, sample.kwargs

        def run(device, given=given, sample=sample):
            first, args, kwargs = inputs = moved(given, device)
            if name == "tensor_split":  # Its positions must be on the CPU.
                args = given[1]
            with torch.device(device):
                result = op(first, *args, **kwargs)
            if isinstance(result, tuple) and name.startswith(WITH_SCRATCH):
                result = result[0]
            if name in INVARIANTS:
                result = INVARIANTS[name](result)
                return result, gradients(result, tensors_in(inputs))
            return result, gradients(sample.output_process_fn_grad(result), tensors_in(inputs))

        expected = run("cpu")
        if dtype is torch.float64 and name.endswith(LOOSE_ON_CPU):
            expected = torch.as_tensor(op.ref(sample.input.detach().numpy())), expected[1]
        try:
            found = _on_device(lambda: run(DEVICE))
        except Missing as problem:  # The other samples must still be right.
            missing = problem
            continue
        try:
            assert_same(found, expected, _tolerance(name, dtype), not _is_random(name, sample))
        except AssertionError as problem:
            if not name.endswith(ILL_CONDITIONED):
                raise AssertionError(f"{problem} In {sample.summary()}") from None
            assert_as_exact(found, expected, run("cpu", widened(given)))
    if missing:
        raise missing


def check_module(name, dtype=torch.float32):
    info = MODULES[name]
    for training in (True, False):
        torch.manual_seed(0)
        options = {"device": "cpu", "dtype": dtype, "requires_grad": True}
        for sample in _spread(info.module_inputs_func(info, training=training, **options)):
            if sample.forward_input is None:
                continue
            made, call = sample.constructor_input, sample.forward_input
            module = info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
            without_dropout(module)
            if any(map(torch.nn.parameter.is_lazy, module.parameters())):
                module(*call.args, **call.kwargs)
            run = functools.partial(run_module, module, args=call.args, kwargs=call.kwargs)
            expected, found = run("cpu"), _on_device(functools.partial(run, DEVICE))
            if name.endswith(ILL_CONDITIONED):
                exact = run_module(module, "cpu", *widened((call.args, call.kwargs)))
                assert_as_exact(found, expected, exact)
            else:
                assert_same(found, expected, values=not (training and "RReLU" in name))


def outcome(name, dtype=torch.float32):
    """Whether it is right, missing, wrong or an error, and what is known of the cause."""
    try:
        with warnings.catch_warnings(action="ignore"):
            check_op(name, dtype) if name in OPS else check_module(name, dtype)
    except Missing as problem:
        return "missing", str(problem)
    except AssertionError as problem:
        return "wrong", str(problem)
    except Exception as problem:
        return "error", f"{type(problem).__name__}: {problem}"
    return "right", ""


def main(names, dtype):
    totals = collections.defaultdict(collections.Counter)
    ops = ops_in(dtype)
    modules = [name for name, each in MODULES.items() if dtype in each.dtypes]
    for name in names or [*ops, *modules]:
        if name in OPS and name not in ops:
            print(f"{'skipped':8}{name}  The CPU lacks it in this dtype.")
            continue
        verdict, cause = outcome(name, dtype)
        totals["op_db" if name in OPS else "module_db"][verdict] += 1
        print(f"{verdict:8}{name}  {' '.join(cause.split())[:400]}", flush=True)
    for database, counts in totals.items():
        print(
            f"{database} in {dtype}: {dict(counts)}, {counts['right'] / counts.total():.1%} right"
        )
    return any(counts["wrong"] or counts["error"] for counts in totals.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    sys.exit(main(options.names, getattr(torch, options.dtype)))
