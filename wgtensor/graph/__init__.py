"""Building and sampling graphs on the device, with PyTorch Geometric's names and edge lists."""

from wgtensor.graph.edges import coalesce, to_undirected
from wgtensor.graph.farthest import fps
from wgtensor.graph.negatives import negative_sampling
from wgtensor.graph.neighborhoods import Subgraph, sample_neighbors
from wgtensor.graph.searches import knn, knn_graph, radius, radius_graph
from wgtensor.graph.walks import random_walk

__all__ = [
    "Subgraph",
    "coalesce",
    "fps",
    "knn",
    "knn_graph",
    "negative_sampling",
    "radius",
    "radius_graph",
    "random_walk",
    "sample_neighbors",
    "to_undirected",
]
