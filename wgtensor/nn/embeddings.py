"""Layers that hold a table of vectors."""

from __future__ import annotations

from typing import Any, TypeVar

from wgtensor.errors import error, named_methods
from wgtensor.nn import functional, init
from wgtensor.nn.functional.arguments import floats, has_shape
from wgtensor.nn.functional.embeddings import BAG_MODES, resolve_padding
from wgtensor.nn.layers import new_parameter, settings
from wgtensor.nn.module import Module
from wgtensor.nn.parameter import Parameter
from wgtensor.ops.arguments import one_of
from wgtensor.tensor import Tensor

T = TypeVar("T", bound="_Table")


@named_methods
class _Table(Module):
    weight: Parameter
    sparse = False  # Pickles from version 0.1.0 lack it.

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = resolve_padding(padding_idx, num_embeddings)
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        if _weight is None:
            self.weight = new_parameter((num_embeddings, embedding_dim), device, dtype)
            self.reset_parameters()
        else:
            has_shape("the weight", _weight, (num_embeddings, embedding_dim))
            self.weight = Parameter(_weight)

    @classmethod
    def from_pretrained(cls: type[T], embeddings: Tensor, freeze: bool = True, **options: Any) -> T:
        """Make the layer from a matrix, which is not trained unless `freeze` is false."""
        if (table := floats(embeddings, "embeddings")).ndim != 2:
            raise error(ValueError, f"embeddings must be a matrix, got shape {tuple(table.shape)}")
        layer = cls(table.shape[0], table.shape[1], _weight=table, **options)
        return layer.requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draw the table from the standard normal distribution, and zero the padding row."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def extra_repr(self) -> str:
        used = [name for name in ("padding_idx", "max_norm") if getattr(self, name) is not None]
        used += ["sparse"] * self.sparse
        size = f"{self.num_embeddings}, {self.embedding_dim}"
        return f"{size}, {settings(self, *used)}" if used else size


@named_methods
class Embedding(_Table):
    """Looks up a learnt vector for each index.

    >>> tuple(wt.nn.Embedding(10, 4)(wt.tensor([[1, 2, 1]])).shape)
    (1, 3, 4)
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )


@named_methods
class EmbeddingBag(_Table):
    """Looks up learnt vectors and takes the sum, mean or maximum of each bag of them.

    >>> bags = wt.nn.EmbeddingBag(10, 4, mode="sum")
    >>> tuple(bags(wt.tensor([1, 2, 4]), offsets=wt.tensor([0, 2])).shape)
    (2, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        one_of(mode, "mode", BAG_MODES)
        super().__init__(
            num_embeddings,
            embedding_dim,
            padding_idx,
            max_norm,
            norm_type,
            scale_grad_by_freq,
            sparse,
            _weight,
            device=device,
            dtype=dtype,
        )
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return functional.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {settings(self, 'mode')}"
