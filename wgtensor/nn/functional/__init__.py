"""Layers, activations and losses as functions, with PyTorch's names."""

from wgtensor.nn.functional.activations import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    logsigmoid,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from wgtensor.nn.functional.attention import scaled_dot_product_attention
from wgtensor.nn.functional.embeddings import embedding, embedding_bag, one_hot
from wgtensor.nn.functional.layers import cosine_similarity, dropout, linear, normalize
from wgtensor.nn.functional.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    l1_loss,
    mse_loss,
    nll_loss,
)
from wgtensor.nn.functional.norms import batch_norm, layer_norm, rms_norm
from wgtensor.nn.functional.padding import pad

__all__ = [
    "binary_cross_entropy_with_logits",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "embedding_bag",
    "gelu",
    "l1_loss",
    "layer_norm",
    "rms_norm",
    "batch_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
