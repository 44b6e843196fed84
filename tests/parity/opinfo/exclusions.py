"""The samples on which wgtensor may disagree with PyTorch, and why.

An excluded sample still runs. A rule excuses only the aspects that it lists, so a sample whose
gradient may differ must still have PyTorch's values. A rule that lists RAISES also demands it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.testing._internal.common_methods_invocations import op_db

from .arguments import sample_leaves
from .compare import Aspect


@dataclass(frozen=True)
class Rule:
    reason: str  # a heading in docs/differences.md
    ops: str  # OpInfo names, with or without the variant; "*" for all
    aspects: tuple[Aspect, ...]
    applies: Callable
    part: str = ""  # the one result or gradient that may differ, such as "result 1"
    by_chance: bool = False  # agreement would be luck, so it does not count as a pass

    def excuses(self, mismatch):
        return mismatch.aspect in self.aspects and mismatch.detail.startswith(self.part)


def unsupported(ops, applies, reason="Unsupported arguments"):
    return Rule(reason, ops, (Aspect.RAISES,), applies)


def passes(name):
    return lambda sample: name in sample.kwargs


def always(sample):
    return True


def has_scalar_operand(sample):
    return any(isinstance(x, int | float) for x in (sample.input, *sample.args[:1]))


def has_ties(sample):
    x = sample.input
    return x.dtype is not torch.float32 and x.detach().unique().numel() < x.numel()


def is_unstable(sample):
    """PyTorch's CPU sort reorders ties only in a long vector."""
    long_vector = sample.input.ndim == 1 and sample.input.numel() > 1000
    return long_vector and has_ties(sample) and not sample.kwargs.get("stable")


def reaches_before_a_leaf(sample):
    start = sample.input.storage_offset()
    return sample.input.requires_grad and sample.kwargs.get("storage_offset", start) < start


def scales_integers_by_a_float(sample):
    scales = [sample.kwargs.get(name) for name in ("alpha", "beta")]
    return not sample.input.is_floating_point() and any(isinstance(x, float) for x in scales)


def needs_a_negative_uint8(sample):
    leaves = sample_leaves(sample)
    is_uint8 = sample.kwargs.get("dtype", getattr(sample.input, "dtype", None)) is torch.uint8
    return is_uint8 and any(isinstance(x, int | float) and x < 0 for x in leaves)


def power_overflows(sample):
    base, exponent = sample.input, sample.args[0]
    return getattr(base, "dtype", None) is torch.float16 and bool((base**exponent).isinf().any())


def cancels_in_a_product(sample):
    """Whether cdist takes the squared distance of two close rows as a difference of large terms."""
    a, (b, p, mode) = sample.input, sample.args
    if (p, mode) != (2, "use_mm_for_euclid_dist") or not a.numel() or not b.numel():
        return False
    return bool((torch.cdist(a, b) < a.norm(dim=-1, keepdim=True) / 30).any())


def holds_halves(sample):
    return getattr(sample.input, "dtype", None) in (torch.float16, torch.bfloat16)


def meets_a_pole(sample):
    return holds_integers(sample) and sample.args[0] == 1 and bool((sample.input < 0).any())


def holds_integers(sample):
    return not sample.input.is_floating_point()


RULES = [
    unsupported("nn.functional.linear", holds_integers),
    unsupported("addmm baddbmm", scales_integers_by_a_float),
    unsupported("nn.functional.avg_pool1d nn.functional.avg_pool2d", holds_integers),
    unsupported("as_strided.partial_views", reaches_before_a_leaf, "Strided views"),
    Rule(
        "Strided views",
        "as_strided_scatter",
        (Aspect.GRADIENTS,),
        lambda s: s.input.requires_grad,
        part="gradient 0",
    ),
    unsupported("arange full_like", needs_a_negative_uint8, "Narrow integers"),
    unsupported("complex view_as_complex", holds_halves, "Complex numbers"),
    unsupported("nextafter", holds_halves, "Halves"),
    Rule("Halves", "pow", (Aspect.GRADIENTS,), power_overflows),
    Rule("Rounding", "polygamma special.polygamma", (Aspect.VALUES,), meets_a_pole),
    Rule("Gradients", "cholesky_inverse", (Aspect.GRADIENTS,), always, part="gradient 0"),
    Rule("Gradients", "cholesky_solve", (Aspect.GRADIENTS,), always, part="gradient 1"),
    Rule("Rounding", "cdist", (Aspect.GRADIENTS,), cancels_in_a_product, by_chance=True),
    Rule(
        "Order of ties",
        "topk kthvalue",
        (Aspect.VALUES,),
        has_ties,
        part="result 1",
        by_chance=True,
    ),
    Rule("Order of ties", "topk kthvalue", (Aspect.GRADIENTS,), has_ties, by_chance=True),
    Rule("Order of ties", "sort", (Aspect.VALUES,), is_unstable, part="result 1", by_chance=True),
    Rule("Order of ties", "argsort", (Aspect.VALUES,), is_unstable, by_chance=True),
    Rule(
        "Scalars as operands",
        "atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor clamp_max "
        "clamp_min copysign eq fmod ge gt isclose le logaddexp logical_and logical_or logical_xor "
        "lt max.binary maximum min.binary minimum ne pow remainder xlogy "
        "complex polar hypot nextafter igamma igammac special.xlog1py special.zeta "
        + " ".join(op.name for op in op_db if "_polynomial_" in op.name),
        (Aspect.ACCEPTS,),
        has_scalar_operand,
    ),
    unsupported("*", passes("memory_format")),
    unsupported("*", passes("layout")),
    Rule(
        "Random numbers",
        "bernoulli exponential multinomial normal rand_like randint randint_like randn randn_like "
        "uniform cauchy geometric log_normal",
        (Aspect.VALUES, Aspect.GRADIENTS),
        always,
        by_chance=True,
    ),
    Rule(
        "Random numbers",
        "nn.functional.dropout",
        (Aspect.VALUES, Aspect.GRADIENTS),
        lambda s: s.kwargs.get("training", True) and 0 < s.kwargs.get("p", 0.5) < 1,
        by_chance=True,
    ),
    Rule(
        "Random numbers",
        "nn.functional.scaled_dot_product_attention",
        (Aspect.VALUES, Aspect.GRADIENTS),
        lambda s: s.kwargs.get("dropout_p", 0) > 0,
        by_chance=True,
    ),
    Rule(
        "Uninitialised tensors",
        "empty empty_like new_empty",
        (Aspect.VALUES,),
        always,
        by_chance=True,
    ),
]


def rules_for(op, sample):
    names = {"*", op.name, op.full_name}
    return [rule for rule in RULES if names & set(rule.ops.split()) and rule.applies(sample)]
