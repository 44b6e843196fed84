"""Convolutional layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from wgtensor.errors import error, named_as, named_methods
from wgtensor.nn import functional, init
from wgtensor.nn.functional.arguments import per_dim, spatial
from wgtensor.nn.functional.convolutions import padding_pairs
from wgtensor.nn.layers import new_parameter, settings
from wgtensor.nn.module import Module
from wgtensor.nn.parameter import Parameter
from wgtensor.ops.arguments import Sizes, int_of, one_of
from wgtensor.tensor import Tensor


@named_methods
class _Convolution(Module):
    weight: Parameter
    bias: Parameter | None
    transposed: ClassVar[bool] = False
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        others = () if self.transposed else ("reflect", "replicate", "circular")
        one_of(padding_mode, "padding_mode", ("zeros", *others))
        if in_channels % int_of(groups, "groups", low=1) or out_channels % groups:
            channels = f"{in_channels} input and {out_channels} output channels"
            raise error(ValueError, f"{groups} groups cannot share {channels} evenly")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dim(kernel_size, "kernel_size", self._rank, 1)
        self.stride = per_dim(stride, "stride", self._rank, 1)
        self.dilation = per_dim(dilation, "dilation", self._rank, 1)
        pairs = padding_pairs(padding, self.kernel_size, self.stride, self.dilation)
        self.padding = padding if isinstance(padding, str) else tuple(pair[0] for pair in pairs)
        self.padding_mode = padding_mode
        first, second = (in_channels, out_channels)[:: 1 if self.transposed else -1]
        self.weight = new_parameter((first, second // groups, *self.kernel_size), device, dtype)
        added = new_parameter((out_channels,), device, dtype) if bias else None
        self.register_parameter("bias", added)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly within `1 / sqrt(fan_in)` of zero."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        padding: str | Sizes = self.padding
        if self.padding_mode != "zeros":
            pairs = padding_pairs(padding, self.kernel_size, self.stride, self.dilation)
            amounts = [amount for pair in reversed(pairs) for amount in pair]
            input, padding = functional.pad(input, amounts, self.padding_mode), 0
        options = self.stride, padding, self.dilation, self.groups
        return type(self)._function(input, self.weight, self.bias, *options)

    def extra_repr(self) -> str:
        options = settings(self, "kernel_size", "stride", "padding", "dilation", "groups")
        return f"{self.in_channels}, {self.out_channels}, {options}, bias={self.bias is not None}"


class _TransposedConvolution(_Convolution):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        padding = per_dim(padding, "padding", self._rank, 0)
        options = kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, *options)
        self.output_padding = per_dim(output_padding, "output_padding", self._rank, 0)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        function, extra = type(self)._function, self.output_padding
        if output_size is not None:
            extra = named_as(function.__name__)(self._extra)(input, output_size)
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return function(input, self.weight, self.bias, *options)

    def _extra(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        lengths = spatial(input, self._rank).shape[-self._rank :]
        pairs = padding_pairs(self.padding, self.kernel_size, self.stride, self.dilation)
        dims = zip(lengths, self.stride, self.kernel_size, self.dilation, pairs)
        least = [(n - 1) * step + (k - 1) * apart + 1 - sum(pad) for n, step, k, apart, pad in dims]
        extra = tuple(size - low for size, low in zip(tuple(output_size)[-self._rank :], least))
        if len(extra) < self._rank or any(not 0 <= n < s for n, s in zip(extra, self.stride)):
            most = [low + step - 1 for low, step in zip(least, self.stride)]
            raise error(
                ValueError, f"output_size {tuple(output_size)} is not between {least} and {most}"
            )
        return extra


@named_methods
class Conv1d(_Convolution):
    """Applies `functional.conv1d`, with a learnt weight and bias.

    >>> wt.nn.Conv1d(2, 5, 3, padding="same")(wt.ones(1, 2, 7)).shape
    (1, 5, 7)
    """

    _rank, _function = 1, functional.conv1d


@named_methods
class Conv2d(_Convolution):
    """Applies `functional.conv2d`, with a learnt weight and bias.

    >>> wt.nn.Conv2d(3, 8, 3, stride=2, padding=1)(wt.ones(1, 3, 8, 8)).shape
    (1, 8, 4, 4)
    """

    _rank, _function = 2, functional.conv2d


@named_methods
class ConvTranspose1d(_TransposedConvolution):
    """Applies `functional.conv_transpose1d`, with a learnt weight and bias.

    >>> wt.nn.ConvTranspose1d(2, 5, 2, stride=2)(wt.ones(1, 2, 7)).shape
    (1, 5, 14)
    """

    _rank, _function = 1, functional.conv_transpose1d


@named_methods
class ConvTranspose2d(_TransposedConvolution):
    """Applies `functional.conv_transpose2d`, with a learnt weight and bias.

    >>> wt.nn.ConvTranspose2d(8, 3, 3, stride=2, padding=1)(wt.ones(1, 8, 4, 4), (8, 8)).shape
    (1, 3, 8, 8)
    """

    _rank, _function = 2, functional.conv_transpose2d
