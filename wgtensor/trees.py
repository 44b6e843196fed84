"""Nested tuples, lists and dicts, taken apart into leaves and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from wgtensor.errors import error


class Structure(NamedTuple):
    """A container without its leaves. A leaf's structure is None."""

    kind: type
    keys: tuple[Any, ...] | None
    children: tuple[Structure | None, ...]


def flatten(tree: Any) -> tuple[list[Any], Structure | None]:
    leaves: list[Any] = []
    return leaves, _structure(tree, leaves)


def _structure(tree: Any, leaves: list[Any]) -> Structure | None:
    if isinstance(tree, dict):
        return Structure(
            type(tree), tuple(tree), tuple([_structure(x, leaves) for x in tree.values()])
        )
    if isinstance(tree, (tuple, list)):
        return Structure(type(tree), None, tuple([_structure(x, leaves) for x in tree]))
    leaves.append(tree)
    return None


def unflatten(structure: Structure | None, leaves: Sequence[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure | None, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if keys is not None:
        mapping = kind()
        mapping.update(zip(keys, items, strict=True))
        return mapping
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, [function(leaf) for leaf in leaves])


def per_leaf(prefix: Any, structure: Structure | None, name: str) -> list[Any]:
    """One of `prefix`'s leaves for each of the structure's. A leaf stands for a whole subtree."""
    if not isinstance(prefix, (tuple, list, dict)):
        if structure is None:
            return [prefix]
        return [leaf for child in structure.children for leaf in per_leaf(prefix, child, name)]
    if (
        structure is None
        or len(prefix) != len(structure.children)
        or isinstance(prefix, dict) != (structure.keys is not None)
        or (structure.keys is not None and set(prefix) != set(structure.keys))
    ):
        raise error(ValueError, f"{name} does not have the structure of the values it describes")
    parts = prefix if structure.keys is None else [prefix[key] for key in structure.keys]
    pairs = zip(parts, structure.children, strict=True)
    return [leaf for part, child in pairs for leaf in per_leaf(part, child, name)]
