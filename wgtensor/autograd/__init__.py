"""Gradients: backward passes, the gradient store, grad modes and user-defined functions."""

from wgtensor.autograd.function import Function
from wgtensor.autograd.modes import enable_grad, inference_mode, no_grad, set_grad_enabled
from wgtensor.autograd.passes import backward, grad, gradients
from wgtensor.autograd.store import GradientStore
from wgtensor.core.state import is_grad_enabled

__all__ = [
    "Function",
    "GradientStore",
    "backward",
    "enable_grad",
    "grad",
    "gradients",
    "inference_mode",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]
