"""Graphs for node classification: scikit-learn's digits, and Planetoid's citation networks."""

import collections
import http.client
import os
import pickle
import urllib.request
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.spatial

from common import InputError, read_text

PLANETOID_GRAPHS = ("cora", "citeseer", "pubmed")
PLANETOID_URL = "https://raw.githubusercontent.com/kimiyoung/planetoid/master/data"
PLANETOID_PARTS = ("y", "tx", "ty", "allx", "ally", "graph", "test.index")
VALIDATION_NODES = 500
NO_LABEL = -1


class Graph(NamedTuple):
    features: scipy.sparse.csr_matrix  # nodes x features
    edges: np.ndarray  # 2 x edges: sources, then targets; both directions, and a loop at each node
    labels: np.ndarray
    train: np.ndarray  # node numbers
    validation: np.ndarray
    test: np.ndarray


def digits(neighbours=5):
    """Link each 8 x 8 image to its nearest ones. A tenth of the labels train, a tenth validate."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    # The pixels are integers, so distances tie. A stable sort breaks ties alike on every machine.
    distances = scipy.spatial.distance.cdist(images, images, "sqeuclidean")
    nearest = distances.argsort(kind="stable")[:, 1 : neighbours + 1]
    nodes = np.arange(len(labels)).repeat(neighbours)
    order = np.random.default_rng(0).permutation(len(labels))
    tenth = len(labels) // 10
    features = scipy.sparse.csr_matrix(images / 16, dtype=np.float32)
    edges = undirected_with_loops(nodes, nearest.ravel(), len(labels))
    return Graph(features, edges, labels, *np.split(order, [tenth, 2 * tenth]))


def undirected_with_loops(sources, targets, node_count):
    loops = np.arange(node_count)
    pairs = np.concatenate([[targets, sources], [sources, targets], [loops, loops]], axis=1)
    return np.unique(pairs, axis=1)[::-1]


def planetoid(name, folder=None, url=PLANETOID_URL):
    """Read a graph with its public split from `folder`, or else from a cache filled from `url`."""
    folder = download(name, url) if folder is None else Path(folder)
    paths = {part: folder / f"ind.{name}.{part}" for part in PLANETOID_PARTS}
    if missing := [path.name for path in paths.values() if not path.is_file()]:
        raise InputError(f"{folder} lacks {', '.join(missing)}; omit --data to download them")
    test = read_node_numbers(paths.pop("test.index"))
    parts = {part: read_pickle(path) for part, path in paths.items()}
    try:
        return assemble(test, **parts)
    except (ValueError, TypeError, AttributeError, IndexError) as problem:
        raise InputError(f"the {name} files in {folder} do not fit together: {problem}") from None


def assemble(test, y, tx, ty, allx, ally, graph):
    known, node_count = allx.shape[0], len(graph)
    if not len(test) == len(set(test)) == tx.shape[0] == len(ty):
        raise ValueError(f"test.index has {len(set(test))} distinct nodes for {tx.shape[0]} rows")
    if min(test) < known or max(test) >= node_count:
        raise ValueError(f"test nodes must be from {known} to {node_count - 1}")

    # Row i of tx describes node test[i]. Citeseer skips some numbers in that range, and those
    # nodes keep their edges but have no features and no label.
    described = np.concatenate([np.arange(known), test])
    rows = scipy.sparse.vstack([allx, tx]).tocoo()
    values = rows.data / np.asarray(rows.sum(axis=1)).ravel()[rows.row]
    features = scipy.sparse.csr_matrix(
        (values, (described[rows.row], rows.col)), (node_count, rows.shape[1]), dtype=np.float32
    )
    one_hot = np.concatenate([ally, ty])
    labels = np.full(node_count, NO_LABEL)
    labels[described] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), NO_LABEL)

    links = np.array([(node, other) for node, others in graph.items() for other in others])
    if links.min() < 0 or links.max() >= node_count:
        raise ValueError(f"the edges must join nodes from 0 to {node_count - 1}")
    edges = undirected_with_loops(links[:, 0], links[:, 1], node_count)
    validation = np.arange(len(y), min(len(y) + VALIDATION_NODES, known))
    return Graph(features, edges, labels, np.arange(len(y)), validation, np.sort(test))


def read_node_numbers(path):
    numbers = []
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip().isdecimal():
            numbers.append(int(line))
        elif line.strip():
            raise InputError(f"line {line_number} of {path} is {line[:40]!r}, not a node number")
    return numbers


class ArraysOnly(pickle.Unpickler):
    """Planetoid's files are pickles, which could run any code. This builds only their classes."""

    def find_class(self, module, name):
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("scipy", "csr_matrix"): scipy.sparse.csr_matrix,
            ("collections", "defaultdict"): collections.defaultdict,
            ("__builtin__", "list"): list,
            ("builtins", "list"): list,
        }
        # NumPy and SciPy have moved these between submodules since the files were written.
        if (key := (module.partition(".")[0], name)) not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not allowed")
        return allowed[key]


def read_pickle(path):
    with open(path, "rb") as file:
        try:
            value = ArraysOnly(file, encoding="latin1").load()
            if scipy.sparse.issparse(value):
                value.check_format()
        except Exception as problem:  # A damaged pickle can raise anything.
            raise InputError(f"{path} is not a whole Planetoid file: {problem}") from None
    return value


def download(name, url):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "wgtensor" / "planetoid"
    folder.mkdir(parents=True, exist_ok=True)
    for part in PLANETOID_PARTS:
        path = folder / f"ind.{name}.{part}"
        if path.exists():
            continue
        source, draft = f"{url.rstrip('/')}/{path.name}", folder / f"{path.name}.{os.getpid()}"
        print(f"Downloading {source} to {folder}")
        try:
            with urllib.request.urlopen(source, timeout=60) as response:
                draft.write_bytes(response.read())
            # An error page or half a file must not get into the cache.
            (read_node_numbers if part == "test.index" else read_pickle)(draft)
            draft.replace(path)
        except (OSError, ValueError, http.client.HTTPException, InputError) as problem:
            advice = "get Planetoid's files another way and pass --data DIR"
            raise InputError(f"could not download {source} ({problem}); {advice}") from None
        finally:
            draft.unlink(missing_ok=True)
    return folder
