"""Connectionist temporal classification, by the forward-backward algorithm (Graves, 2006).

A target's *states* are its labels, with a blank before, between and after them. In each frame a
path stays in its state, moves on by one, or skips a blank between two labels that differ. A frame
is one step for all the states of all the targets. Probabilities are kept as logarithms.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nan
from typing import Any

import torch
from torch import Tensor

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.torch import planning
from wgtensor.torch.aten.table import raw, widened


def _check(x: Tensor, targets: Tensor, frames: list[int], lengths: list[int], blank: int) -> None:
    if x.dim() != 3 or not x.numel() or not x.is_floating_point():
        problem = f"log_probs must be floats in 3 dims that are not empty, not {list(x.shape)}"
    elif not 0 <= blank < x.shape[2]:
        problem = f"the blank {blank} is out of range for {x.shape[2]} classes"
    elif not len(frames) == len(lengths) == x.shape[1]:
        problem = f"needs {x.shape[1]} input lengths, and as many target lengths"
    elif min(*frames, *lengths) < 0 or max(frames) > len(x):
        problem = f"no length may be negative, and no input's more than {len(x)}"
    elif targets.dtype not in (torch.int32, torch.int64) or targets.dim() not in (1, 2):
        problem = "the targets must be a vector or a matrix of int32 or int64"
    elif targets.dim() == 1 and len(targets) != sum(lengths):
        problem = f"the lengths add up to {sum(lengths)}, but there are {len(targets)} labels"
    elif targets.dim() == 2 and (len(targets) != len(lengths) or targets.shape[1] < max(lengths)):
        problem = f"targets of shape {list(targets.shape)} do not suit their lengths"
    else:
        return
    raise RuntimeError(f"ctc_loss: {problem}")


def _states(targets: Tensor, lengths: Tensor, longest: int, blank: int) -> Tensor:
    """Each state's class. The rows of shorter targets are filled up with blanks."""
    states = lengths.new_full((len(lengths), 2 * longest + 1), blank)
    places = torch.arange(longest, device=targets.device)
    if targets.dim() == 1:
        targets = targets[(lengths.cumsum(0) - lengths + places).clamp_max(len(targets) - 1)]
    states[:, 1::2] = targets[:, :longest].where(places < lengths, blank)
    return states


@fuse
def _next_arrivals(arrived: wt.Tensor, emitted: wt.Tensor, may_skip: wt.Tensor) -> list[wt.Tensor]:
    count = may_skip.shape[1]
    skipped, moved, stayed = (
        arrived.narrow(1, start, count) + emitted.narrow(1, start, count) for start in range(3)
    )
    total = stayed.logaddexp(moved).logaddexp(skipped.where(may_skip, -inf))
    return [wt.cat([total.new_full((len(total), 2), -inf), total], 1)]


def _arrivals(emissions: Tensor, states: Tensor) -> Tensor:
    """For each frame and state, the probability of all that comes before that frame's class.

    Two states that no path reaches go first, so that a step reads its three sources as slices.
    """
    may_skip, emissions = states != states.roll(2, 1), torch.nn.functional.pad(emissions, (2, 0))
    rows = [torch.full_like(emissions[0], -inf)]
    rows[0][:, 2:4] = 0
    for emitted in emissions[:-1].unbind():
        rows += planning.call(_next_arrivals, (rows[-1], emitted, may_skip))
    return torch.stack(rows)[..., 2:]


def _along(axis: int, x: Tensor, index: Tensor) -> Tensor:
    """`gather`, with an index that is the same along the dims that it lacks."""
    shape = [index.shape[axis - 3] if own == axis else size for own, size in enumerate(x.shape)]
    return x.gather(axis, index.expand(shape))


def _columns(x: Tensor, *numbers: Sequence[int]) -> Any:
    return torch.tensor(numbers, device=x.device).unsqueeze(2).unbind()


@raw("_ctc_loss.default")
def _loss(
    x: Tensor, targets: Tensor, frames: list[int], lengths: list[int], blank: int = 0, *_: Any
) -> tuple[Tensor, Tensor]:
    """Each target's loss, and the forward variables, which have the batch first."""
    _check(x, targets, frames, lengths, blank)
    counts, sizes = _columns(x, frames, lengths)
    states = _states(targets, sizes, max(lengths), blank)
    emissions = widened(_along(2, x, states))
    alphas = _arrivals(emissions, states) + emissions
    last = _along(0, alphas, (counts - 1).clamp_min(0)[None])[0]
    # A path ends in the last label or in the blank after it. No frames can spell only no labels.
    in_label = last.gather(1, (2 * sizes - 1).clamp_min(0)).where(sizes > 0, -inf)
    total = last.gather(1, 2 * sizes).logaddexp(in_label)
    total = total.where(counts > 0, torch.zeros_like(total).where(sizes == 0, -inf))
    return -total.flatten().to(x.dtype), alphas.transpose(0, 1).contiguous()


@raw("_ctc_loss_backward.default")
def _gradient(
    grad: Tensor,
    x: Tensor,
    targets: Tensor,
    frames: list[int],
    lengths: list[int],
    losses: Tensor,
    alphas: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """As in PyTorch, it is right only once it has passed back through a `log_softmax`."""
    counts, sizes = _columns(x, frames, lengths)
    states = _states(targets, sizes, max(lengths), blank)
    # The backward variables are the arrivals of the problem with its frames and states reversed.
    times = counts - 1 - torch.arange(len(x), device=x.device)[:, None, None]
    places = 2 * sizes - torch.arange(states.shape[1], device=x.device)

    def mirrored(each: Tensor) -> Tensor:
        return _along(2, _along(0, each, times.clamp_min(0)), places.clamp_min(0))

    emissions = mirrored(widened(_along(2, x, states)))
    betas = mirrored(_arrivals(emissions, states.gather(1, places.clamp_min(0))))
    paths = (alphas.transpose(0, 1) + betas).where(places >= 0, -inf)
    # Each frame's paths add up to the whole probability, of which a half's loss has few digits.
    visits = torch.zeros_like(x, dtype=paths.dtype)
    visits.scatter_add_(2, states.expand_as(paths), paths.softmax(2))
    slopes = (widened(x).exp() - visits) * grad[:, None]
    slopes = slopes.where(losses[:, None] != inf, 0.0 if zero_infinity else nan)
    return slopes.where(times >= 0, 0.0).to(x.dtype)


@raw("_ctc_loss.Tensor")
def _loss_of_tensors(
    x: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, *rest: Any
) -> Any:
    return _loss(x, targets, frames.tolist(), lengths.tolist(), *rest)


@raw("_ctc_loss_backward.Tensor")
def _gradient_of_tensors(
    grad: Tensor, x: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, *rest: Any
) -> Tensor:
    return _gradient(grad, x, targets, frames.tolist(), lengths.tolist(), *rest)
