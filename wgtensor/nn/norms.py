"""Batch and RMS normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wgtensor import ops
from wgtensor.dtypes import int64
from wgtensor.errors import error, named_as, named_methods
from wgtensor.nn import functional, init
from wgtensor.nn.layers import new_parameter, settings
from wgtensor.nn.module import Module
from wgtensor.nn.parameter import Parameter
from wgtensor.ops.arguments import shape_of
from wgtensor.tensor import Tensor


@named_methods
class _BatchNorm(Module):
    weight: Parameter | None
    bias: Parameter | None
    _ranks: tuple[int, ...]  # Of an input.
    _optional_state = ("num_batches_tracked",)  # Many published weights lack it.

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape = shape_of(num_features)
        for name, wanted in (("weight", affine), ("bias", affine and bias)):
            self.register_parameter(name, new_parameter(shape, device, dtype) if wanted else None)
        for name, start in (
            ("running_mean", ops.zeros(shape, dtype=dtype)),
            ("running_var", ops.ones(shape, dtype=dtype)),
            ("num_batches_tracked", ops.zeros((), dtype=int64)),
        ):
            self.register_buffer(name, start if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.running_mean is not None:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Set the scale to 1 and the shift to 0, and forget the batches seen so far."""
        self.reset_running_stats()
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        x = self._checked(input)
        is_tracking = self.training and self.track_running_stats and self.running_mean is not None
        running = self.running_mean, self.running_var
        if self.training and not is_tracking:
            running = None, None
        momentum: Any = self.momentum or 0.0
        if is_tracking and self.momentum is None:
            momentum = 1 / (self.num_batches_tracked + 1).to(self.running_mean.dtype.compute)
        uses_batch = self.training or running[0] is None
        out = functional.batch_norm(
            x, *running, self.weight, self.bias, uses_batch, momentum, self.eps
        )
        if is_tracking:
            self.num_batches_tracked.add_(1)
        return out

    @named_as("batch_norm")
    def _checked(self, input: Tensor) -> Tensor:
        x = ops.as_tensor(input)
        if x.ndim not in self._ranks:
            wanted = f"{type(self).__name__} takes {' or '.join(map(str, self._ranks))} dims"
            raise error(ValueError, f"{wanted}, not shape {tuple(x.shape)}")
        return x

    def extra_repr(self) -> str:
        options = settings(self, "eps", "momentum", "affine")
        tracking = settings(self, "track_running_stats")
        return f"{self.num_features}, {options}, bias={self.bias is not None}, {tracking}"


@named_methods
class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(N, C)` or `(N, C, L)`, and keeps running statistics for `eval`.

    >>> wt.nn.BatchNorm1d(1)(wt.tensor([[1.0], [3.0]])).round().tolist()
    [[-1.0], [1.0]]
    """

    _ranks = (2, 3)


@named_methods
class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(N, C, H, W)`, and keeps running statistics for `eval`.

    >>> wt.nn.BatchNorm2d(1)(wt.tensor([[[[1.0, 3.0]]]])).round().tolist()
    [[[[-1.0, 1.0]]]]
    """

    _ranks = (4,)


@named_methods
class RMSNorm(Module):
    """Divides the trailing dims by their root mean square, then applies a learnt scale.

    >>> wt.nn.RMSNorm(2)(wt.tensor([-4.0, 4.0])).round().tolist()
    [-1.0, 1.0]
    """

    weight: Parameter | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape_of(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        weight = new_parameter(self.normalized_shape, device, dtype) if elementwise_affine else None
        self.register_parameter("weight", weight)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the scale to 1."""
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, input: Tensor) -> Tensor:
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {settings(self, 'eps', 'elementwise_affine')}"
