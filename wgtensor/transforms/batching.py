"""The level behind `vmap`. A mapped value keeps its batch axis first, hidden from its shape."""

from __future__ import annotations

from collections.abc import Sequence
from operator import is_not
from typing import Any

from wgtensor.core.primitive import Primitive
from wgtensor.core.value import Level, Tracer, Value
from wgtensor.errors import error
from wgtensor.primitives.views import broadcast


class Batched(Tracer):
    __slots__ = ("inner",)

    level: Batching

    def __init__(self, level: Batching, inner: Value) -> None:
        self.level = level
        self.inner = inner
        self.shape = inner.shape[1:]
        self.dtype = inner.dtype

    def parts(self) -> Sequence[Value]:
        return (self.inner,)


class Batching(Level):
    def __init__(self, size: int, randomness: str = "error") -> None:
        super().__init__()
        self.size = size
        self.randomness = randomness
        self.keys: list[tuple[Value, ...]] = []  # Of its random draws; chunks share this list.
        self.draws = 0

    def require_alive(self) -> None:
        if not self.alive:
            raise error(
                RuntimeError,
                "a mapped tensor was used after its vmap returned; return it from the function",
            )

    def process(self, primitive: Any, args: Sequence[Value]) -> Any:
        self.require_alive()
        inner = [x.inner if isinstance(x, Batched) and x.level is self else x for x in args]
        out = primitive.batch(self.size, list(map(is_not, inner, args)), *inner)
        is_single = isinstance(primitive, Primitive)
        return Batched(self, out) if is_single else [Batched(self, each) for each in out]

    def with_batch_axis(self, value: Value) -> Value:
        """All entries' values, whether they differ or not."""
        if isinstance(value, Batched):
            value.level.require_alive()
            if value.level is self:
                return value.inner
        return broadcast(value, (self.size, *value.shape))
