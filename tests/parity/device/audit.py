"""The device against the CPU, on PyTorch's samples with awkward values planted in them.

It covers the ops that wgtensor's own API lacks, so that no other test gives them such values, and
those that PyTorch would build from several steps. `python -m tests.parity.device.audit [name ...]`
runs it.
"""

import argparse
import collections
import math
import random
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional as F
from torch.nn.utils.parametrizations import _WeightNorm
from torch.utils import _pytree as trees

from tests.parity.device.comparison import DEVICE, TOLERANCES, moved, tensors_in, widened
from tests.parity.device.databases import OPS

DTYPES = torch.float32, torch.float16, torch.bfloat16
REFUSALS = RuntimeError, IndexError, ValueError, TypeError, AssertionError
KINKS = 0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 3.0, -3.0, 6.0, 20.0

LAYERS = """
    binary_cross_entropy channel_shuffle cosine_similarity cross_entropy embedding_bag glu
    grid_sample hardshrink hardsigmoid hardswish hardtanh huber_loss interpolate.bicubic
    interpolate.bilinear interpolate.linear interpolate.nearest interpolate.nearest-exact
    interpolate.trilinear logsigmoid max_unpool1d max_unpool2d max_unpool3d mish mse_loss
    multi_margin_loss multilabel_margin_loss pad.reflect pad.replicate pad.replicate_negative prelu
    relu6 rms_norm smooth_l1_loss softplus softshrink unfold
"""
FUNCTIONS = """
    _batch_norm_with_update cdist heaviside ldexp logaddexp2 logcumsumexp renorm sinc special.entr
    special.xlog1py unfold
"""


def _floats(dtype, *shape):
    return torch.randn(shape).to(dtype).requires_grad_()


def _weight_norms(dtype):
    for shape, dim in [((4,), 0), ((3, 4), 0), ((3, 4), 1), ((2, 3, 4), 1), ((3, 4), -1)]:
        v = _floats(dtype, *shape)
        yield _floats(dtype, *torch.norm_except_dim(v, 2, dim).shape), v, dim


def _folds(dtype):
    yield _floats(dtype, 2, 8, 6), (3, 4), 2
    yield _floats(dtype, 6, 6), (4, 5), (2, 3), (2, 1), 1, 2
    yield _floats(dtype, 2, 8, 5), (3, 4), 2
    yield _floats(dtype, 2, 7, 6), (3, 4), 2


def _powers(dtype):
    yield _floats(dtype, 6), torch.tensor([0, 3, 17, 30, 130, 200])


# What `op_db` has no samples of: a function, and its arguments for a dtype.
EXTRAS = {
    "weight_norm": (lambda g, v, dim: _WeightNorm(dim)(g, v), _weight_norms),
    "fold": (F.fold, _folds),
    "ldexp.integers": (lambda x, powers: torch.ldexp(x.detach(), powers), _powers),
}
NAMES = [*[f"nn.functional.{name}" for name in LAYERS.split()], *FUNCTIONS.split(), *EXTRAS]


class Allowance(NamedTuple):
    """A difference that stays, because the device's answer is as good."""

    reason: str
    names: str
    variants: str
    excuses: Callable  # Which elements, from the device's, the CPU's and the arguments.


def _cpu_refuses(found, expected, args):
    """As `excuses`, it lets the device give a result where the CPU raises."""
    return False


ALLOWANCES = [
    Allowance(
        "The CPU multiplies a tap that has no weight by 0, which makes NaN of an infinity.",
        "interpolate.linear interpolate.bilinear interpolate.trilinear interpolate.bicubic",
        "infinities nan",
        lambda found, expected, args: expected.isnan(),
    ),
    Allowance(
        "The CPU folds the weight into the mean first, so an infinite one cancels with itself.",
        "_batch_norm_with_update",
        "infinities",
        lambda found, expected, args: found.isinf() & expected.isnan(),
    ),
    Allowance(
        "The CPU's comparisons pass over a NaN, and the device reports it.",
        "embedding_bag multi_margin_loss multilabel_margin_loss",
        "infinities nan",
        lambda found, expected, args: found.isnan(),
    ),
    Allowance(
        "So a NaN is a bag's maximum only on the device, and takes its column's gradient there.",
        "embedding_bag",
        "nan",
        lambda found, expected, args: found.shape == args[0].shape and args[0].isnan().any(0),
    ),
    Allowance(
        "And a row whose loss is NaN has no right gradient.",
        "multi_margin_loss multilabel_margin_loss",
        "infinities nan",
        lambda found, expected, args: (
            found.shape == args[0].shape and ~args[0].isfinite().all(-1, True)
        ),
    ),
    Allowance(
        "A point on the border has the gradient 0, which the CPU multiplies by the pixels.",
        "grid_sample",
        "infinities nan",
        lambda found, expected, args: (found == 0) & expected.isnan(),
    ),
    Allowance(
        "A float32 coordinate this large has no digit left to tell where its reflection falls.",
        "grid_sample",
        "extremes",
        lambda found, expected, args: args[1].abs().max() > 2**24,
    ),
    Allowance(
        "At NaN, the CPU's vector loop gives another gradient than its scalar loop.",
        "hardshrink hardswish hardtanh relu6 softshrink",
        "nan",
        lambda found, expected, args: args[0].isnan(),
    ),
    Allowance(
        "The CPU leaves the mean of no rows unset. The device gives NaN, as for any other loss.",
        "multi_margin_loss multilabel_margin_loss",
        "empty",
        lambda found, expected, args: found.isnan(),
    ),
    Allowance(
        "These only copy elements, which is exact for any dtype, though the CPU takes few.",
        "interpolate.nearest interpolate.nearest-exact nn.functional.unfold",
        "integers",
        _cpu_refuses,
    ),
    Allowance(
        "Given a table without columns, a CPU kernel reports a bad index that is not there.",
        "embedding_bag",
        "empty",
        _cpu_refuses,
    ),
    Allowance(
        "Whether infinite terms meet as NaN depends on the order in which a sum is factored.",
        "_batch_norm_with_update grid_sample ldexp weight_norm",
        "infinities",
        lambda found, expected, args: ~found.isfinite() & ~expected.isfinite(),
    ),
    Allowance(
        "A vector's direction has the gradient 0, of which both leave only rounding.",
        "weight_norm",
        "extremes",
        lambda found, expected, args: (
            args[1].dim() == 1
            and (found - expected).abs() < 1e-6 * (args[0].float() / args[1]).abs()
        ),
    ),
    Allowance(
        "Taps on one pixel cancel in the grid's gradient, and leave that pixel's rounding.",
        "grid_sample",
        "extremes",
        lambda found, expected, args: (found - expected).abs() < 1e-6 * args[0].abs().max().float(),
    ),
    Allowance(
        "Large pixels of both signs cancel, and leave their rounding.",
        "interpolate.linear interpolate.bilinear interpolate.trilinear interpolate.bicubic",
        "extremes",
        lambda found, expected, args: (found - expected).abs() < 1e-15 * args[0].abs().max().item(),
    ),
    Allowance(
        "In float64 too, the CPU's slope is float32's 1/6.",
        "hardsigmoid",
        "plain kinks extremes infinities nan indices",
        lambda found, expected, args: (found - expected).abs() < 2**-24 * expected.abs().double(),
    ),
    Allowance(
        "The CPU's gradient passes through a norm that eps has replaced, which shows in float64.",
        "cosine_similarity",
        "extremes",
        lambda found, expected, args: (
            any(((x != 0) & (x.abs() < 1e-8)).any() for x in args[:2])
            and (found - expected).abs() < 1e-6 * expected.abs().double()
        ),
    ),
    Allowance(
        "A distance that is NaN, as between equal infinities, has no right gradient.",
        "cdist",
        "infinities nan",
        lambda found, expected, args: (
            expected.isnan()
            & (found.shape in (args[0].shape, args[1].shape))
            & torch.cdist(args[0].double(), args[1].double(), 1.0).isnan().any()
        ),
    ),
    Allowance(
        "An ignored row has the gradient 0, which the CPU multiplies by its softmax.",
        "cross_entropy",
        "infinities nan",
        lambda found, expected, args: (found == 0) & expected.isnan(),
    ),
    Allowance(
        "At an infinity the device gives the limit, and the CPU gives NaN.",
        "sinc",
        "infinities",
        lambda found, expected, args: args[0].isinf() & (found == 0),
    ),
]


def _is_float(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def _planted(values):
    """A variant in which some elements of the float tensors take these values."""

    def variant(given, draws):
        def plant(x):
            flat = x.detach().flatten().clone()
            for place in draws.sample(range(len(flat)), min(-(-len(flat) // 4), 6)):
                flat[place] = draws.choice(values(x.dtype))
            return flat.view(x.shape).requires_grad_(x.requires_grad)

        floats = list(filter(_is_float, tensors_in(given)))
        chosen = draws.sample(floats, draws.randint(1, len(floats))) if floats else []
        return trees.tree_map(lambda x: plant(x) if any(x is y for y in chosen) else x, given)

    return variant


def _extremes(dtype):
    large, small = (6e4, 3e-4) if dtype is torch.float16 else (1e15, 1e-15)
    return large, -large, small, -small, 100.0, -100.0


def _emptied(given, draws):
    """An axis loses its elements, in every tensor that has it at the first one's size."""
    shape = tensors_in(given)[0].shape
    axis = draws.choice([0, *range(len(shape))])

    def empty(x):
        if x.dim() <= axis or x.shape[: axis + 1] != shape[: axis + 1]:
            return x
        return x.detach().narrow(axis, 0, 0).clone().requires_grad_(x.requires_grad)

    return trees.tree_map_only(torch.Tensor, empty, given)


def _stray_indices(given, draws):
    """In each integer argument, one element moves to either end of the range in use, or past it."""

    def move(x):
        if x.is_floating_point() or not x.numel():
            return x
        flat = x.flatten().clone()
        flat[draws.randrange(len(flat))] = draws.choice([0, -1, -2, int(x.max()) + 1, 1000])
        return flat.view(x.shape)

    return trees.tree_map_only(torch.Tensor, move, given[0]), given[1]


def _as_integers(given, draws):
    return trees.tree_map(lambda x: x.detach().int() if _is_float(x) else x, given)


VARIANTS = {
    "plain": lambda given, draws: given,
    "kinks": _planted(lambda dtype: KINKS),
    "extremes": _planted(_extremes),
    "infinities": _planted(lambda dtype: (math.inf, -math.inf)),
    "nan": _planted(lambda dtype: (math.nan,)),
    "indices": _stray_indices,
    "empty": _emptied,
    "integers": _as_integers,
}


def _calls(name, dtype):
    """The function, its good arguments and its bad ones."""
    if name in EXTRAS:
        function, samples = EXTRAS[name]
        return function, [(args, {}) for args in samples(dtype)], []
    op = OPS[name]
    good = op.sample_inputs("cpu", dtype, requires_grad=op.supports_autograd)
    bad = [each.sample_input for each in op.error_inputs("cpu")] if op.error_inputs_func else []
    return op, *[[((x.input, *x.args), x.kwargs) for x in each] for each in (good, bad)]


def _outcome(function, given, device):
    """The result and then the gradients, on the host. An error takes the place of either."""
    found = []
    try:
        args, kwargs = inputs = moved(given, device)
        result = tensors_in(function(*args, **kwargs))[0]
        found.append(_read(result))
        leaves = [x for x in tensors_in(inputs) if x.requires_grad]
        if result.requires_grad:
            # Every dtype holds these weights exactly.
            weights = torch.randint(1, 9, result.shape, generator=torch.Generator().manual_seed(0))
            grads = torch.autograd.grad(
                result, leaves, (weights / 8).to(result), materialize_grads=True
            )
            found += map(_read, grads)
    except Exception as problem:
        found.append(problem)
    return found


def _read(x):
    x = x.detach().cpu()
    return x.to_dense() if x.is_sparse else x


def _is_close(found, expected):
    if not found.is_floating_point():
        return found == expected
    tolerance, expected = TOLERANCES[found.dtype], expected.to(found.dtype).double()
    typical = float(expected.nan_to_num(0, 0, 0).abs().median()) if expected.numel() else 0
    return torch.isclose(found.double(), expected, tolerance, tolerance * max(0.1, typical), True)


def _difference(name, variant, function, given):
    """An element is right if it is near the CPU's, or near what the CPU gives in float64."""
    found, expected = (_outcome(function, given, device) for device in (DEVICE, "cpu"))
    exact = _outcome(function, widened(given), "cpu")
    rules = [
        each.excuses
        for each in ALLOWANCES
        if {name, name.removeprefix("nn.functional.")} & set(each.names.split())
        and variant in each.variants
    ]
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=False)):
        part = f"gradient {place}" if place else "result"
        if isinstance(theirs, Exception) and isinstance(ours, REFUSALS):
            return None
        if isinstance(theirs, Exception) and _cpu_refuses in rules:
            return None
        if isinstance(ours, Exception) or isinstance(theirs, Exception):
            return f"{part}: {ours!r:.200} for {theirs!r:.200}"
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return f"{part}: {ours.shape} of {ours.dtype} for {theirs.shape} of {theirs.dtype}"
        is_right = _is_close(ours, theirs)
        if place < len(exact) and isinstance(exact[place], torch.Tensor):
            is_right |= _is_close(ours, exact[place])
        for rule in rules:
            is_right |= rule(ours, theirs, given[0])
        if not is_right.all():
            return f"{part}: {ours[~is_right][:4].tolist()} for {theirs[~is_right][:4].tolist()}"
    return None if len(found) == len(expected) else "a gradient is missing"


def _crashes_the_cpu(name, args):
    if name == "weight_norm":
        return not all(x.numel() for x in args[:2])
    return name.endswith("grid_sample") and not args[1].isfinite().all()


def differences(name, seed=0, count=2, dtypes=DTYPES):
    """What differs, over the op's bad inputs and `count` samples for each variant and dtype."""
    found = []
    for dtype in dtypes:
        if name in OPS and dtype not in OPS[name].supported_dtypes("cpu"):
            continue
        torch.manual_seed(seed)
        random.seed(seed)  # Some of PyTorch's samples draw their options from it.
        draws = random.Random(f"{name} {dtype} {seed}")
        with warnings.catch_warnings(action="ignore"):
            function, good, bad = _calls(name, dtype)
            cases = [("errors", each) for each in bad if dtype is dtypes[0]]
            for variant, change in VARIANTS.items():
                chosen = draws.sample(good, min(count, len(good)))
                if variant != "integers" or dtype is dtypes[0]:
                    cases += [(variant, change(each, draws)) for each in chosen]
            for variant, given in cases:
                if _crashes_the_cpu(name, given[0]):
                    continue
                if problem := _difference(name, variant, function, given):
                    shapes = trees.tree_map_only(torch.Tensor, lambda x: list(x.shape), given)
                    found.append((variant, " ".join(f"{dtype} {problem} in {shapes}".split())))
    return found


def main(names, seed, count, dtypes):
    wrong = 0
    for name in names:
        found = collections.defaultdict(list)
        for variant, problem in differences(name, seed, count, dtypes):
            found[variant].append(problem)
        print(f"{'differs' if found else 'right':8}{name}", flush=True)
        for variant, problems in found.items():
            print(f"    {variant}, {len(problems)} times, as with {problems[0]}")
        wrong += bool(found)
    print(f"{wrong} of {len(names)} differ")
    return bool(wrong)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=8, help="samples for each variant and dtype")
    parser.add_argument("--dtype", help="by default, all four real ones")
    options = parser.parse_args()
    dtypes = [getattr(torch, options.dtype)] if options.dtype else [*DTYPES, torch.float64]
    sys.exit(main(options.names, options.seed, options.count, dtypes))
