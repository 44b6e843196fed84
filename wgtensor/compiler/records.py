"""What one holder contained when a capture began: how the function changed it, and what since."""

from __future__ import annotations

import enum
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

from wgtensor.compiler.guards import plain_key
from wgtensor.compiler.holders import MISSING, Holder, Slot, Summary


class Policy(enum.IntEnum):
    """What a replay makes of plain data, such as numbers. Other objects are always followed."""

    FROZEN = 0  # It keeps the captured value, and warns of a change.
    OPTIONS = 1  # An optimizer's. It reads them late, so only those that the user names count.
    FOLLOWED = 2  # A change makes a new capture.


class Change(NamedTuple):
    slot: Slot
    label: str
    old: Any
    new: Any
    policy: Policy
    is_followed: bool


class Record:
    def __init__(
        self, holder: Holder, name: str, policy: Policy, is_watched: Callable[[Any, Any], bool]
    ) -> None:
        """`is_watched(key, value)` may come to hold for more entries as more code runs."""
        self.holder, self.name, self.policy, self.is_watched = holder, name, policy, is_watched
        self.before = holder.entries()
        self.visited: set[Any] = set()  # The keys whose values have been looked into.
        self.skipped: set[Any] = set()
        self._size = -1
        self._keys_and_values: list[Any] = []
        self._is_dict = type(holder.target) in (dict, OrderedDict) and holder.can_store

    def changes(self, before: dict[Any, Any] | None = None) -> Iterator[Change]:
        """The watched entries that differ now from `before`, by default from the start."""
        before, now = self.before if before is None else before, self.holder.entries()
        for key in before | now:
            old, new = before.get(key, MISSING), now.get(key, MISSING)
            if old is new or key in self.skipped:
                continue
            if not (self.is_watched(key, old) or self.is_watched(key, new)):
                continue
            is_frozen = self.policy is Policy.FROZEN
            old_key, new_key = plain_key(old, is_frozen), plain_key(new, is_frozen)
            if old_key is None or old_key != new_key:
                is_followed = not is_frozen or old_key is None or new_key is None
                label = self.holder.label(self.name, key)
                yield Change(Slot(self.holder, key), label, old, new, self.policy, is_followed)

    def narrow(self) -> None:
        """Keep only the watched entries, once the capture has ended."""
        watched = self.is_watched
        self.before = {
            key: value
            for key, value in self.before.items()
            if key not in self.skipped and watched(key, value)
        }
        self.visited = set()
        if isinstance(self.holder, Summary):
            self.holder.backup = None

    def later_changes(self) -> list[Change]:
        """`changes`, made quick for the usual case that there are none."""
        holder, before = self.holder, self.before
        size = holder.size()
        is_whole_dict = size == len(before) and self._is_dict
        now: Iterable[Any]
        then: Iterable[Any]
        if size == self._size:
            if is_whole_dict:
                now, then = chain(holder.target, holder.target.values()), self._keys_and_values
            else:
                now, then = map(holder.get, before), before.values()
            if all(map(is_, now, then)):
                return []
        changes = list(self.changes())
        if is_whole_dict and not changes and _is_reordered(before, holder.entries()):
            label = f"the order of {self.name}"
            changes = [Change(Slot(holder, None), label, MISSING, MISSING, self.policy, True)]
        self._size = -1 if changes else size
        if is_whole_dict and not changes:
            self._keys_and_values = [*holder.target, *holder.target.values()]
        return changes


def _is_reordered(before: dict[Any, Any], now: dict[Any, Any]) -> bool:
    return before.keys() == now.keys() and list(before) != list(now)
