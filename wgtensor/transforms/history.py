"""Takes a value's tape wrappers off and puts them back, so that data can change beneath them."""

from __future__ import annotations

from wgtensor.core.primitive import bind
from wgtensor.core.value import Level, Tracer, Value
from wgtensor.primitives.views import Ignore
from wgtensor.transforms.batching import Batched
from wgtensor.transforms.tape import AliasNode, Node, Tracked

History = tuple[tuple[Level, Node], ...]  # The highest rank first.


def split(value: Value) -> tuple[Value, History]:
    if type(value) is Tracked:
        data, history = split(value.inner)
        return data, ((value.level, value.node), *history) if value.level.alive else history
    if type(value) is Batched:
        data, history = split(value.inner)
        return (value if data is value.inner else Batched(value.level, data)), history
    return value, ()


def join(data: Value, history: History) -> Value:
    if not history:
        return data
    level, node = history[0]
    if type(data) is Batched and data.level.rank > level.rank:
        return Batched(data.level, join(data.inner, history))
    inner = join(data, history[1:])
    return Tracked(level, inner, node) if level.alive else inner


def claim(history: History) -> History:
    """The history for one more tensor, with nodes that are its own.

    Hooks and `.grad` belong to a node. Where two tensors hold one value, as after `clone`, the
    second gets an alias node, so that its gradient is not mistaken for the first one's.
    """
    claimed = tuple(
        (level, AliasNode((node,)) if node.claimed else node) for level, node in history
    )
    for _, node in claimed:
        node.claimed = True
    return claimed


def extends(value: Value, history: History) -> bool:
    """Whether, on every tape, the value comes from that history in one step."""
    own = dict(split(value)[1])
    return all(level in own and node in own[level].parents for level, node in history)


def ignoring(value: Value, *ignored: Value) -> Value:
    """The result of an op that made no use of some inputs, as when all of one is overwritten.

    PyTorch gives such an input a gradient of zeros and not None. An optimizer tells the two apart.
    """
    tracked = [each for each in ignored if split(each)[1]]
    return bind(Ignore(), value, *tracked) if tracked else value


def detached(value: Value) -> Value:
    return split(value)[0]


def rank_of(value: Value) -> int:
    """The rank of the innermost transform that the value belongs to."""
    return value.level.rank if isinstance(value, Tracer) else 0
