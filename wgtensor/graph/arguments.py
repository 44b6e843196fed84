"""The arguments of the graph ops, as checked arrays.

How much work these ops launch depends on their data, so they cannot be mapped. Each makes its
arguments concrete, and runs an `immediate` function on them. Only the searches can be exported.
"""

from __future__ import annotations

import functools
from typing import Any, cast

from wgtensor.cells.host import concrete, to_host
from wgtensor.core.export import is_exporting, refuse_export
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import bind
from wgtensor.core.value import Pending, Value
from wgtensor.dtypes import INT_MAX, INT_MIN, float32, float64, int64
from wgtensor.errors import FunctionT, called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.derived import derived
from wgtensor.ops.arguments import as_float, index_of, int_of
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.sparse import dense
from wgtensor.primitives.views import concatenate, reshape
from wgtensor.transforms.history import detached

_PROBLEM = "this result's shape depends on data"
_IF_MAPPED = "; join the entries into one graph"


def data_of(value: Value) -> Array:
    refuse_export(
        f"it calls {called_op()}, and of the graph ops a page has only knn, knn_graph, radius, "
        "radius_graph and fps; call it outside the function, and pass its result in"
    )
    return concrete(value, _PROBLEM, _IF_MAPPED)


def searched_data(value: Value) -> Array:
    """Its data or, in an export, the pending op that stands for that."""
    if is_exporting() and isinstance(data := dense(detached(value)), Pending):
        return cast(Array, data)
    return concrete(value, _PROBLEM, _IF_MAPPED)


def immediate(function: FunctionT) -> FunctionT:
    """For a function on arrays: its primitives run at once, even in a compiled call."""
    return cast(FunctionT, functools.partial(call_on_level, None, function))


def edge_list(edge_index: Any, num_nodes: Any) -> tuple[Array, tuple[int, int]]:
    """The edges, and how many sources and targets there are. Unless `num_nodes` is a pair, those
    are the same nodes."""
    edges = index_of(edge_index)
    if len(edges.shape) != 2 or edges.shape[0] != 2:
        hint = "; transpose it" if edges.shape[1:] == (2,) else ""
        raise error(ValueError, f"edge_index must have shape (2, edges), not {edges.shape}{hint}")
    edges = data_of(edges)
    lowest, *highest = (x.bits + INT_MIN for x in derived(edges, "extremes", _extremes))
    if lowest < 0:
        raise error(IndexError, f"edge_index has the negative node {lowest}")
    if num_nodes is None:
        num_nodes = min(max(highest) + 1, INT_MAX)
    given = num_nodes if isinstance(num_nodes, (tuple, list)) else (num_nodes, num_nodes)
    if len(given) != 2:
        raise error(ValueError, f"num_nodes must be an int or a pair, not {num_nodes}")
    sizes = node_count(given[0]), node_count(given[1])
    for node, size in zip(highest, sizes, strict=True):
        if node >= size:
            shown = node if node < INT_MAX else f"of {INT_MAX} or more"
            raise error(IndexError, f"node {shown} of edge_index is out of range for {size} nodes")
    return edges, sizes


def node_count(given: Any) -> int:
    if (count := int_of(given, "num_nodes", low=0)) > INT_MAX:
        raise error(ValueError, f"num_nodes={count} passes the limit of {INT_MAX:,}")
    return count


@immediate
def _extremes(edges: Array) -> tuple[Array, ...]:
    """The lowest node, and the highest of each row. They are cached as constants, less INT_MIN."""
    found = [0, -1, -1]
    if edges.shape[1]:
        lowest = reshape(reduce("minimum", edges, (0, 1)), (1,))
        found = to_host(concatenate([lowest, reduce("maximum", edges, (1,))], 0)).tolist()
    return tuple(constant(each - INT_MIN, int64) for each in found)


def node_list(given: Any, name: str, num_nodes: int | None) -> Array:
    nodes = index_of(given)
    if len(nodes.shape) != 1:
        raise error(ValueError, f"{name} must be a vector of nodes, not of shape {nodes.shape}")
    problem = f"{called_op()}: node {{value}} of {name} is out of range for {{limit}} nodes"
    nodes = data_of(nodes)
    bind(Check(Site(IndexError, problem), 0, INT_MAX if num_nodes is None else num_nodes), nodes)
    return nodes


def point_list(given: Any, name: str) -> Array:
    """Rows of float32 or float64 coordinates. A vector is points on a line."""
    points = as_float(given)
    points = ew.cast(points, float64 if points.dtype is float64 else float32)
    if len(points.shape) not in (1, 2) or points.shape[1:] == (0,):
        raise error(ValueError, f"{name} must have shape (points, dims), not {points.shape}")
    return searched_data(points if len(points.shape) == 2 else reshape(points, (*points.shape, 1)))


def batch_vector(given: Any, name: str, points: Array, batch_size: int | None) -> Array | None:
    if given is None:
        return None
    batch = index_of(given)
    if batch.shape != points.shape[:1]:
        raise error(ValueError, f"{name} has shape {batch.shape}, for {points.shape[0]} points")
    batch = searched_data(batch)
    check_batch(batch, name, INT_MAX if batch_size is None else batch_size)
    return batch


def check_batch(batch: Value, name: str, batch_size: int) -> None:
    op, size = called_op(), min(int_of(batch_size, "batch_size", low=0), INT_MAX)
    outside = f"{op}: {name} has {{value}}, which is out of range for {{limit}} examples"
    bind(Check(Site(IndexError, outside), 0, size), batch)
    unsorted = f"{op}: {name} must be sorted, but {{value}} follows a larger one"
    bind(Check(Site(ValueError, unsorted), None, size), batch)
