"""Random generators. The state is a seed and a count of draws, from which each draw gets a key."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.cell import write_lock
from wgtensor.cells.counts import new_count, read_count, write_count
from wgtensor.cells.host import from_host
from wgtensor.core.export import refuse_export
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import WORD_MASK, DType, int32
from wgtensor.errors import error, named
from wgtensor.kernels import launch
from wgtensor.kernels.array import from_bits
from wgtensor.kernels.launch import refuse_plan, require_countable
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.ops.arguments import int_of, tensor_of
from wgtensor.ops.conversion import Device, require_device
from wgtensor.ops.declaration import op
from wgtensor.primitives.elementwise import apply, cast
from wgtensor.primitives.views import positions
from wgtensor.transforms.batching import Batched, Batching

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


_MASK64 = 2**64 - 1
_USES_STATE = "it reads or restores the state of a random generator"


def _signed(bits: int) -> int:
    return (bits + 2**63) % 2**64 - 2**63


def _shifted(x: Any, places: int) -> Any:
    """A logical shift of the low 64 bits."""
    return (x >> places) & (2 ** (64 - places) - 1)


def _scramble(x: Any) -> Any:
    """SplitMix64's step, so that neighbouring seeds and counts give unrelated keys.

    Only the low 64 bits count, so an int gives the same ones as an int64 tensor.
    """
    x = x + _INCREMENT
    x = (x ^ _shifted(x, 30)) * _FIRST_FACTOR
    x = (x ^ _shifted(x, 27)) * _SECOND_FACTOR
    return x ^ _shifted(x, 31)


_INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR = map(
    _signed, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


class Generator:
    """A stream of random numbers. Until it is seeded, its seed comes from the operating system.

    >>> a, b = (wt.rand(3, generator=wt.Generator().manual_seed(7)) for _ in range(2))
    >>> wt.equal(a, b)
    True
    """

    @named
    def __init__(self, device: Device = None) -> None:
        require_device(device)
        self._restart(int.from_bytes(os.urandom(8), "little"))

    def _restart(self, seed: int, draws: int = 0) -> None:
        refuse_plan()  # Each run would go on from the last one's draws.
        with write_lock:
            self._seed, self._draws = seed & _MASK64, new_count(_signed(draws))

    def _position(self) -> tuple[int, int]:
        return self._seed, read_count(self._draws)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_draws": read_count(self._draws)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        self._restart(saved["_seed"], saved["_draws"])

    @named
    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from a seed."""
        refuse_export("it sets a seed")
        self._restart(int_of(seed, "seed"))
        return self

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        refuse_export(_USES_STATE)
        return self._seed

    @named
    def get_state(self) -> Tensor:
        """The seed and the count of draws, as 4 int32 values."""
        refuse_export(_USES_STATE)
        return wrap(from_host(np.array(self._position(), "<u8").view("<i4")))

    @named
    def set_state(self, new_state: Tensor) -> Self:
        """Return to a state from `get_state`."""
        refuse_export(_USES_STATE)
        given = tensor_of(new_state)
        if given.dtype is not int32 or given.shape != (4,):
            raise error(
                ValueError, f"a state is 4 int32 values, not {given.shape} of {given.dtype}"
            )
        self._restart(*given.numpy().astype("<i4").view("<u8").tolist())
        return self

    def _next_key(self) -> tuple[Any, Any]:
        """Two words: ints, late ones while a plan is made, or tensors during an export."""
        if (recording := launch.state.recording) is not None:
            recording.draws.append(self._next_key)
            return recording.late(), recording.late()
        with write_lock:  # Threads that share a generator must not get the same key.
            draws = read_count(self._draws) + 1
            write_count(self._draws, _signed(draws) if isinstance(draws, int) else draws)
            key = _scramble(draws + _signed(_scramble(self._seed)))
        return key & WORD_MASK, _shifted(key, 32)


class _Default(threading.local):
    def __init__(self) -> None:
        self.generator = Generator()


_default = _Default()


@contextmanager
def drawing_from(generator: Generator) -> Iterator[None]:
    """Make a generator this thread's default for a while."""
    previous = _default.generator
    try:
        _default.generator = generator
        yield
    finally:
        _default.generator = previous


@op()
def manual_seed(seed: int) -> Generator:
    """Seed this thread's default generator.

    >>> wt.manual_seed(7).initial_seed()
    7
    """
    return _default.generator.manual_seed(seed)


@op()
def initial_seed() -> int:
    """The seed of this thread's default generator.

    >>> _ = wt.manual_seed(7)
    >>> wt.initial_seed()
    7
    """
    return _default.generator.initial_seed()


@op()
def get_rng_state() -> Tensor:
    """The state of this thread's default generator, for a checkpoint.

    >>> wt.get_rng_state().dtype
    wgtensor.int32
    """
    return _default.generator.get_state()


@op()
def set_rng_state(new_state: Tensor) -> None:
    """Return this thread's default generator to a state from `get_rng_state`.

    >>> saved, first = wt.get_rng_state(), wt.rand(3)
    >>> wt.set_rng_state(saved)
    >>> wt.equal(wt.rand(3), first)
    True
    """
    _default.generator.set_state(new_state)


def draw(
    function: str, dtype: DType, shape: Shape, generator: Generator | None, *extra: int | Value
) -> Value:
    """Call a random function of `shaders/lib/` with a new key, as each running vmap asks."""
    levels = _running_vmaps()
    if any(level.randomness == "error" for level in levels):
        raise error(RuntimeError, "a random op under vmap needs randomness='same' or 'different'")
    varying = [level for level in levels if level.randomness == "different"]
    whole = (*[level.size for level in varying], *shape)
    require_countable(whole)
    key = _key(generator, [level for level in levels if level.randomness == "same"])
    counters = positions(row_major(whole))
    for level in varying:
        counters = Batched(level, counters)
    return apply(function, *key, counters, *extra, dtype=dtype)


def new_key(generator: Generator | None = None) -> tuple[Value, Value]:
    """The key for one draw, which is the same for all entries of any vmap."""
    levels = _running_vmaps()
    if any(level.randomness != "same" for level in levels):
        raise error(RuntimeError, "under vmap, this random op needs randomness='same'")
    low, high = _key(generator, levels)
    return low, high


def word_value(word: Any) -> Value:
    """One word of `Generator._next_key`."""
    return cast(word._value(), int32) if isinstance(word, TensorBase) else from_bits(word, int32)


def _running_vmaps() -> list[Batching]:
    return [level for level in state.levels if isinstance(level, Batching)]


def _key(generator: Generator | None, repeating: list[Batching]) -> tuple[Value, ...]:
    """The later chunks of a vmap with `randomness="same"` get the first chunk's keys again."""
    if generator is not None and not isinstance(generator, Generator):
        raise error(TypeError, f"generator must be a wt.Generator, not {type(generator).__name__}")
    earlier = [level.keys[level.draws] for level in repeating if level.draws < len(level.keys)]
    if earlier:
        key = earlier[0]
    else:
        words = (generator or _default.generator)._next_key()
        key = tuple(map(word_value, words))
    for level in repeating:
        level.keys[level.draws : level.draws + 1] = [key]
        level.draws += 1
    return key
