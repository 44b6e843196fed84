"""The level behind `vmap`. A mapped value keeps its batch axis first, hidden from its shape."""

from __future__ import annotations

from collections.abc import Sequence

from wgtensor.core.primitive import MultiPrimitive, Primitive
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

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        mapped, inner = self._unwrapped(args)
        return Batched(self, primitive.batch(self.size, mapped, *inner))

    def process_multi(self, primitive: MultiPrimitive, args: Sequence[Value]) -> Sequence[Value]:
        mapped, inner = self._unwrapped(args)
        return [Batched(self, out) for out in primitive.batch(self.size, mapped, *inner)]

    def _unwrapped(self, args: Sequence[Value]) -> tuple[list[bool], list[Value]]:
        """Which arguments this level maps, and all of them without its wrapper."""
        self.require_alive()
        inner = [
            arg.inner if isinstance(arg, Batched) and arg.level is self else arg for arg in args
        ]
        return [unwrapped is not arg for unwrapped, arg in zip(inner, args, strict=True)], inner

    def with_batch_axis(self, value: Value) -> Value:
        """All entries' values, whether they differ or not."""
        if isinstance(value, Batched):
            value.level.require_alive()
            if value.level is self:
                return value.inner
        return broadcast(value, (self.size, *value.shape))
