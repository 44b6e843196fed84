"""Work whose launches depend on its data or its sizes, in forms that an export can record too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wgtensor.dtypes import int32
from wgtensor.gpu.plan import Recording
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.launch import joined, state
from wgtensor.kernels.layout import Shape
from wgtensor.kernels.transfer import download
from wgtensor.symbols import is_left_to_page


def new_counter() -> Array:
    return copy(constant(0, int32, (1,)))


def until_finished(launch: Callable[[Any], object]) -> None:
    """Launch again and again, as long as that sets the word in the buffer that it is given."""

    def launch_once() -> Array:
        launch((unfinished := new_counter()).buffer)
        return unfinished

    if state.recording is not None:
        state.recording.loop(launch_once)
    else:
        while download(launch_once())[0]:
            pass


def repeated(times: int, launch: Callable[[Any, Array], Array], carried: Array) -> Array:
    """See `Recording.repeat`."""
    return (state.recording or Recording()).repeat(times, launch, carried)  # type: ignore[no-any-return]


def joined_indices(launch: Callable[[], Sequence[Array]], *shapes: Shape) -> Sequence[Array]:
    """Whole int32 arrays of those shapes. In an export, the variants that make them end here."""
    return joined(launch, lambda: [constant(0, int32, shape) for shape in shapes])


def runs(count: int, most: int) -> list[tuple[int, int]]:
    """The start and length of each run of at most so many. A page's count is never split."""
    if is_left_to_page(count):
        return [(0, count)]
    return [(first, min(most, count - first)) for first in range(0, count, most)]
