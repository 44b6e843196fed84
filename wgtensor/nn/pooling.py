"""The pooling functions of `nn.functional` as modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wgtensor.errors import named_methods
from wgtensor.nn import functional
from wgtensor.nn.layers import settings
from wgtensor.nn.module import Module
from wgtensor.ops.arguments import Sizes
from wgtensor.tensor import Tensor


class _Pool(Module):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding, self.ceil_mode = kernel_size, padding, ceil_mode
        self.stride = kernel_size if stride is None else stride

    def _window(self) -> tuple[Sizes, Sizes, Sizes]:
        return self.kernel_size, self.stride, self.padding

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding", "ceil_mode")


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices


class _AdaptivePool(Module):
    def __init__(self, output_size: int | Sequence[Any]) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return settings(self, "output_size")


@named_methods
class MaxPool1d(_MaxPool):
    """Applies `functional.max_pool1d`.

    >>> wt.nn.MaxPool1d(2)(wt.ones(3, 8)).shape
    (3, 4)
    """

    def forward(self, input: Tensor) -> Any:
        options = self.dilation, self.ceil_mode, self.return_indices
        return functional.max_pool1d(input, *self._window(), *options)


@named_methods
class MaxPool2d(_MaxPool):
    """Applies `functional.max_pool2d`.

    >>> wt.nn.MaxPool2d(2)(wt.ones(3, 8, 8)).shape
    (3, 4, 4)
    """

    def forward(self, input: Tensor) -> Any:
        options = self.dilation, self.ceil_mode, self.return_indices
        return functional.max_pool2d(input, *self._window(), *options)


@named_methods
class AvgPool1d(_Pool):
    """Applies `functional.avg_pool1d`.

    >>> wt.nn.AvgPool1d(2)(wt.ones(3, 8)).shape
    (3, 4)
    """

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool1d(input, *self._window(), self.ceil_mode, self.count_include_pad)


@named_methods
class AvgPool2d(_Pool):
    """Applies `functional.avg_pool2d`.

    >>> wt.nn.AvgPool2d(2)(wt.ones(3, 8, 8)).shape
    (3, 4, 4)
    """

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        options = self.ceil_mode, self.count_include_pad, self.divisor_override
        return functional.avg_pool2d(input, *self._window(), *options)


@named_methods
class AdaptiveAvgPool1d(_AdaptivePool):
    """Applies `functional.adaptive_avg_pool1d`.

    >>> wt.nn.AdaptiveAvgPool1d(2)(wt.ones(3, 7)).shape
    (3, 2)
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool1d(input, self.output_size)


@named_methods
class AdaptiveAvgPool2d(_AdaptivePool):
    """Applies `functional.adaptive_avg_pool2d`.

    >>> wt.nn.AdaptiveAvgPool2d(2)(wt.ones(3, 7, 7)).shape
    (3, 2, 2)
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(input, self.output_size)
