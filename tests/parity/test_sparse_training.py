"""Sparse embeddings train as PyTorch's do, and take over from its optimizers' states."""

import numpy as np
import pytest
import torch

import wgtensor as wt

OPTIMIZERS = {
    "SGD": {"lr": 0.1},
    "SparseAdam": {"lr": 0.1, "eps": 1e-3},
    "Adagrad": {"lr": 0.1, "lr_decay": 0.2, "initial_accumulator_value": 0.5},
}


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
@pytest.mark.parametrize("layer", ["Embedding", "EmbeddingBag"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_ten_steps_with_a_change_of_library_halfway(name, layer):
    batches = np.random.default_rng(0).integers(0, 20, (10, 4, 3))
    torch.manual_seed(0)
    models = [getattr(api.nn, layer)(20, 5, padding_idx=3, sparse=True) for api in (torch, wt)]
    theirs, ours = (
        getattr(api.optim, name)(model.parameters(), **OPTIMIZERS[name])
        for api, model in zip((torch, wt), models)
    )
    for number, batch in enumerate(batches):
        if number in (0, 5):
            models[1].load_state_dict(models[0].state_dict())
            ours.load_state_dict(theirs.state_dict())
        for api, model, optimizer in zip((torch, wt), models, (theirs, ours)):
            optimizer.zero_grad()
            (model(api.tensor(batch)) - 1).square().sum().backward()
            optimizer.step()
        wt.testing.assert_close(models[1].weight, models[0].weight.detach().numpy())
