"""Optimizers and learning rate schedules, with PyTorch's names."""

from wgtensor.optim import lr_scheduler
from wgtensor.optim.adagrad import Adagrad
from wgtensor.optim.adam import Adam, AdamW, SparseAdam
from wgtensor.optim.optimizer import Optimizer
from wgtensor.optim.sgd import SGD

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "SparseAdam", "lr_scheduler"]
