"""Runs every sample of one op, and counts what passes, what is excluded and what fails."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

import torch

from wgtensor.cells.base import MAX_RANK

from . import catalog
from .arguments import SAMPLED, sample_leaves
from .compare import Aspect, compare, compare_refusal
from .exclusions import rules_for

BAD_INPUTS = "bad inputs"
MOST_SAMPLES = 600  # max_pool2d crosses all of its options, and has 1,440.
SAMPLES_PER_WIDTH = 4  # Each dtype needs shaders of its own, and compiling them takes the time.


@dataclass
class Tally:
    """`total` and `passed` count samples by dtype name; `excluded` counts them by reason."""

    total: Counter = field(default_factory=Counter)
    passed: Counter = field(default_factory=Counter)
    excluded: Counter = field(default_factory=Counter)
    gradients: int = 0
    failures: list[str] = field(default_factory=list)


def run(op):
    tally = Tally()
    forms = catalog.distinct_forms(op)
    for column, dtype in catalog.sample_dtypes(op).items():
        samples = _samples(op, dtype)
        if column in catalog.OTHER_WIDTHS:
            samples = _some_of(samples, catalog.OTHER_WIDTHS.index(column))
        elif len(samples) > MOST_SAMPLES:
            samples = samples[::7]  # A prime, so that no option keeps one value.
        for sample in samples:
            outcomes = {form: compare(form, sample) for form in _applicable(forms, sample)}
            _record(tally, column, op, sample, outcomes)
    if op.error_inputs_func:
        for sample in (bad.sample_input for bad in _draw(op.error_inputs)):
            if _has_counterpart(sample):
                outcomes = {
                    form: compare_refusal(form, sample) for form in _applicable(forms[:1], sample)
                }
                _record(tally, BAD_INPUTS, op, sample, outcomes)
    return tally


def _some_of(samples, turn):
    """A few, evenly spread. Each dtype starts at another one, so together they cover more."""
    step = -(-len(samples) // SAMPLES_PER_WIDTH) or 1
    return samples[turn % step :: step]


def _samples(op, dtype):
    plain = _draw(op.sample_inputs, dtype)
    if not dtype.is_floating_point or not op.supports_autograd:
        return plain
    tracked = _draw(op.sample_inputs, dtype, requires_grad=True)
    if len(tracked) >= len(plain):
        return tracked
    # Asked for gradients, OpInfo holds back the samples that PyTorch cannot differentiate.
    seen = set(map(_describe, tracked))
    return tracked + [sample for sample in plain if _describe(sample) not in seen]


def _draw(generate, *args, **kwargs):
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        return list(generate("cpu", *args, **kwargs))


def _applicable(forms, sample):
    return [form for form in forms if isinstance(sample.input, torch.Tensor) or not form.is_method]


def _has_counterpart(sample):
    """False for an input that is bad through something wgtensor lacks: `out=`, or a tensor type."""
    tensors = [x for x in sample_leaves(sample) if isinstance(x, torch.Tensor)]
    return "out" not in sample.kwargs and all(
        x.dtype in SAMPLED and x.layout is torch.strided and x.is_cpu and x.ndim <= MAX_RANK
        for x in tensors
    )


def _record(tally, column, op, sample, outcomes):
    if not outcomes:
        return
    rules = rules_for(op, sample)
    reasons, failures = [], []
    for form, outcome in outcomes.items():
        for mismatch in outcome.mismatches:
            excuses = [rule for rule in rules if rule.excuses(mismatch)]
            if excuses:
                reasons.append(excuses[0].reason)
            else:
                failures.append(f"{form}: {mismatch.aspect.value}: {mismatch.detail}")
        if outcome.refused:
            continue
        for rule in rules:
            if Aspect.RAISES in rule.aspects:
                failures.append(f"{form}: should raise ({rule.reason})")
            elif rule.by_chance:
                reasons.append(rule.reason)

    tally.total[column] += 1
    if failures:
        tally.failures += [f"{column} {_describe(sample)}\n    {line}" for line in failures]
    elif reasons:
        tally.excluded[reasons[0]] += 1
    else:
        tally.passed[column] += 1
        tally.gradients += any(outcome.compared_gradients for outcome in outcomes.values())


def _describe(sample):
    def show(value):
        if isinstance(value, torch.Tensor):
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(show, value))}]"
        return repr(value)

    named = [f"{name}={show(value)}" for name, value in sample.kwargs.items()]
    return f"({', '.join([show(sample.input), *map(show, sample.args), *named])})"
