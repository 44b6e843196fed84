"""Utilities, at PyTorch's paths."""

from wgtensor.utils import checkpoint

__all__ = ["checkpoint"]
