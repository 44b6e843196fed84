"""A small training step, for the mock GPU to fail in."""

import wgtensor as wt
from tests.gpu.support import bits
from wgtensor.gpu import stream


class Training:
    """Each batch has a few dispatches, so that a step has many points at which to fail."""

    def __init__(self, is_compiled):
        stream.BATCH_DISPATCHES = 4
        wt.manual_seed(0)
        self.model = wt.nn.Sequential(wt.nn.Embedding(4, 4), wt.nn.Linear(4, 1))
        self.ids = wt.tensor([0, 3, 3])
        self.optimizer = wt.optim.Adam(self.model.parameters())
        self.step = wt.compile(self._step) if is_compiled else self._step
        self.step().item()
        wt.synchronize()

    def _step(self):
        self.optimizer.zero_grad()
        loss = self.model(self.ids + 0).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def weights(self):
        return [bits(each) for each in self.model.parameters()]
