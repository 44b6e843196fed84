"""A stand-in for the `wgtensor` module, in float64 NumPy, with the same rules for aliases.

`vmap` is a loop and `compile` calls its function. Whatever wgtensor may refuse raises `Rejected`.
"""

import contextlib
import functools
from types import SimpleNamespace

import numpy as np

from tests.fuzz import tape
from tests.fuzz.formulas import FORMULAS, require

LARGEST_VALUE = 30  # Keeps rounding errors far below the tolerance.
LARGEST_SIZE = 320

_mode = SimpleNamespace(grad=True, mapping_since=-1, compiling_since=-1, mapped=(), arguments=())


@contextlib.contextmanager
def _setting(**changes):
    before = dict(vars(_mode))
    vars(_mode).update(changes)
    try:
        yield
    finally:
        vars(_mode).update(before)


class Cell:
    """Flat data, which `detach` shares, and its history, which only views share."""

    def __init__(self, storage, node=None):
        self.storage, self.node, self.is_leaf, self.birth = storage, node, False, next(tape.clock)


class Tensor:
    """The elements of a cell at `places`, which is a NumPy view and so has the logical strides."""

    def __init__(self, cell, places, read_only=False, viewed_at=None):
        self.viewed_at = viewed_at  # Making a view counts as a step of the history.
        self.cell, self.places, self.read_only, self.grad = cell, places, read_only, None
        self.shape, self.kind = places.shape, cell.storage.data.dtype.kind

    @property
    def requires_grad(self):
        return self.cell.node is not None

    def numpy(self):
        return np.asarray(self.cell.storage.data[self.places])

    def node(self):
        places, size = self.places.ravel(), self.cell.storage.data.size
        node = tape.recorded([(self.cell.node, lambda g: np.bincount(places, np.ravel(g), size))])
        if node and self.viewed_at:
            node.birth = self.viewed_at
        return node

    def _view(self, places, read_only=False):
        viewed_at = self.viewed_at or next(tape.clock)
        return Tensor(self.cell, places, self.read_only or read_only, viewed_at)

    def transpose(self, first, second):
        return self._view(self.places.swapaxes(first, second))

    def diagonal(self, offset, first, second):
        return self._view(self.places.diagonal(offset, first, second))

    def expand(self, shape):
        return self._view(np.broadcast_to(self.places, shape), read_only=True)

    def reshape(self, shape):
        require(self.places.size)  # NumPy and PyTorch differ on the strides of nothing.
        places = self.places.reshape(shape)
        return (
            self._view(places)
            if np.shares_memory(places, self.places)
            else self.clone().reshape(shape)
        )

    def detach(self):
        return Tensor(Cell(self.cell.storage), self.places, self.read_only)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        if any(isinstance(entry, (Tensor, list)) for entry in key):
            require(_mode.mapping_since < 0 > _mode.compiling_since or "b" not in _kinds(key))
            return apply("getitem", self, key)
        return self._view(self.places[key if Ellipsis in key else (*key, ...)])

    def __setitem__(self, key, values):
        self._assign(apply("index_put", self, key, values))

    def _assign(self, new):
        cell, places = self.cell, self.places
        require(not self.read_only and (new.shape, new.kind) == (self.shape, self.kind))
        require(not (cell.is_leaf and _mode.grad))
        require(cell.storage.birth > _mode.mapping_since or cell.storage in _mode.mapped)

        def without_places(g):
            g = np.array(g)
            g[places] = 0
            return g

        if _mode.grad and (cell.node or new.cell.node):
            require(cell.birth > _mode.compiling_since or cell in _mode.arguments)
            cell.node = tape.recorded(
                [(cell.node, without_places), (new.node(), lambda g: g[places])]
            )
        data = cell.storage.data.copy()
        data[places] = new.numpy()
        cell.storage.data = data
        return self

    def __getattr__(self, name):
        if name.removesuffix("_") not in FORMULAS:
            raise AttributeError(name)
        op = functools.partial(apply, name.removesuffix("_"), self)
        return (lambda *args, **kw: self._assign(op(*args, **kw))) if name[-1] == "_" else op

    def backward(self, gradient, retain_graph):
        require(self.requires_grad and _mode.mapping_since < 0)
        found = tape.sweep(self.node(), gradient.numpy(), retain_graph, _mode.compiling_since)
        for leaf, g in found.items():
            total = g.reshape(leaf.shape) + (0 if leaf.grad is None else leaf.grad.numpy())
            require(not (np.abs(total) > LARGEST_VALUE).any())
            leaf.grad = _holding(total)


def _kinds(key):
    return [entry.kind for entry in key if isinstance(entry, Tensor)]


class _Storage:
    def __init__(self, data):
        self.data, self.birth = data.flatten(), next(tape.clock)


def _holding(data, node=None):
    data = np.asarray(data)
    return Tensor(Cell(_Storage(data), node), np.arange(data.size).reshape(data.shape))


def _substituted(tree, replace):
    if isinstance(tree, (tuple, list)):
        return type(tree)(_substituted(each, replace) for each in tree)
    return replace(tree) if isinstance(tree, Tensor) else tree


def apply(name, *args, **kwargs):
    tensors = []
    _substituted(args, tensors.append)

    def function(arrays):
        remaining = iter(arrays)
        return np.asarray(FORMULAS[name](*_substituted(args, lambda _: next(remaining)), **kwargs))

    inputs = [each.numpy() for each in tensors]
    require(not any(np.isnan(each).any() for each in inputs))
    result = function(inputs)
    require(result.dtype != object)  # An operand was None, which NumPy accepts in `where`.
    require(result.size <= LARGEST_SIZE and result.ndim <= 4)
    require((np.abs(result) <= LARGEST_VALUE).all())
    if not _mode.grad or result.dtype.kind != "f":
        return _holding(result)
    pulls = [(x.node(), tape.numeric_pull(function, inputs, n)) for n, x in enumerate(tensors)]
    shaped = [(node, lambda g, pull=pull: pull(g.reshape(result.shape))) for node, pull in pulls]
    return _holding(result, tape.recorded(shaped))


def tensor(data, requires_grad=False):
    data = np.asarray(data)
    result = _holding(data.astype(float) if data.dtype.kind == "f" else data)
    require(result.places.size <= LARGEST_SIZE)
    if requires_grad:
        result.cell.node, result.cell.is_leaf = tape.Node(owner=result), True
    return result


def no_grad():
    return _setting(grad=False)


def restricted():
    """Refuse shapes that depend on data, as inside a transform, but allow every write."""
    return _setting(compiling_since=0)


def vmap(function, in_dims, out_dims):
    def mapped(*args):
        pairs = list(zip(args, in_dims))
        (size,) = {x.shape[dim] for x, dim in pairs if dim is not None}
        # A loop matches vmap only if no entry can see another's writes.
        storages = [x.cell.storage for x in args]
        writable = [x.cell.storage for x, dim in pairs if dim is not None]
        writable = [each for each in writable if storages.count(each) == 1]
        writable = [s for s in writable if s.birth > _mode.mapping_since or s in _mode.mapped]
        results = []
        for entry in range(size):
            entries = [x if dim is None else x[(slice(None),) * dim + (entry,)] for x, dim in pairs]
            with _setting(mapping_since=next(tape.clock), mapped=writable):
                results.append(function(*entries))
        # In a loop, one entry's tracked write gives the later entries a history that vmap lacks.
        require(len({each.node() is None for each in results}) <= 1)
        return apply("stack", results, out_dims)

    return mapped


def compile(function):
    def compiled(*args):
        named = [function.__globals__.get(name) for name in function.__code__.co_names]
        cells = [x.cell for x in (*args, *named) if isinstance(x, Tensor)]
        alone, start = [x.cell for x in args if cells.count(x.cell) == 1], next(tape.clock)
        with _setting(compiling_since=start, arguments=alone):
            result = function(*args)
        outputs = alone + ([] if result is None else [result.cell])
        nodes = [cell.node for cell in outputs if cell.node and cell.node.birth > start]
        for node in nodes:
            node.siblings = nodes
        return result

    return compiled


def _grad(function):
    def gradient(x, *others):
        require(x.kind == "f" and not any(each.requires_grad for each in (x, *others)))
        with _setting(mapping_since=next(tape.clock), mapped=()):
            leaf = tensor(x.numpy(), requires_grad=True)
            loss = function(leaf, *others)
        found = tape.sweep(loss.node(), np.ones(()), False) if loss.requires_grad else {}
        return _holding(found.get(leaf, np.zeros(x.shape)).reshape(x.shape)).clone()

    return gradient


func = SimpleNamespace(grad=_grad)
memory = SimpleNamespace(empty_cache=lambda: None)


def __getattr__(name):
    if name not in FORMULAS:
        raise AttributeError(name)
    return functools.partial(apply, name)
