"""Optimizers and learning rate schedules, with PyTorch's names."""

from wgtensor.optim import lr_scheduler
from wgtensor.optim.adam import Adam, AdamW
from wgtensor.optim.optimizer import Optimizer
from wgtensor.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
