"""Schedules that set each parameter group's `lr`."""

from wgtensor.optim.lr_scheduler.base import LRScheduler
from wgtensor.optim.lr_scheduler.formulas import (
    CosineAnnealingLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    StepLR,
)
from wgtensor.optim.lr_scheduler.lambdas import LambdaLR
from wgtensor.optim.lr_scheduler.plateau import ReduceLROnPlateau
from wgtensor.optim.lr_scheduler.sequential import SequentialLR

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
