"""Reading and downloading Planetoid's files, on a small graph written here."""

import collections
import functools
import http.server
import pickle
import threading

import numpy as np
import pytest
import scipy.sparse

import graphs
from common import InputError


@pytest.fixture
def folder(tmp_path):
    """Six nodes. As in Citeseer, the test nodes are out of order and skip a number, 4."""
    parts = {
        "y": np.eye(2)[[0]],
        "ally": np.eye(2)[[0, 1, 1]],
        "ty": np.eye(2)[[1, 0]],
        "allx": scipy.sparse.csr_matrix([[1.0, 1.0], [2.0, 0.0], [0.0, 0.0]]),
        "tx": scipy.sparse.csr_matrix([[1.0, 3.0], [0.0, 5.0]]),
        "graph": collections.defaultdict(list, enumerate([[1, 1], [], [2], [4], [3], []])),
    }
    (folder := tmp_path / "data").mkdir()
    for part, value in parts.items():
        (folder / f"ind.citeseer.{part}").write_bytes(pickle.dumps(value, protocol=4))
    (folder / "ind.citeseer.test.index").write_text("5\n3\n")
    return folder


@pytest.mark.parametrize("index", [b"5\n3\n", b"\xef\xbb\xbf5 \r\n\r\n3", "5\r3".encode("utf-16")])
def test_an_absent_test_node_has_no_features_and_no_label(folder, index):
    (folder / "ind.citeseer.test.index").write_bytes(index)
    graph = graphs.planetoid("citeseer", folder)
    rows = [[0.5, 0.5], [1, 0], [0, 0], [0, 1], [0, 0], [0.25, 0.75]]
    assert graph.features.toarray().tolist() == rows
    assert graph.labels.tolist() == [0, 1, 1, 0, graphs.NO_LABEL, 1]
    assert [part.tolist() for part in graph[3:]] == [[0], [1, 2], [3, 5]]
    links = [(0, 1), (1, 0), (3, 4), (4, 3), *((node, node) for node in range(6))]
    assert sorted(map(tuple, graph.edges.T.tolist())) == sorted(links)


@pytest.mark.parametrize(
    ("part", "content", "message"),
    [
        ("graph", pickle.dumps(collections.Counter()), "collections.Counter, which is not allowed"),
        ("tx", pickle.dumps(np.ones(9), protocol=4)[:-20], "tx is not a whole Planetoid file"),
        ("test.index", b"5\n", "1 distinct nodes for 2 rows"),
        ("test.index", b"5\n9\n", "test nodes must be from 3 to 5"),
        ("test.index", b"5\nthree\n", "line 2 .* is 'three', not a node number"),
    ],
    ids=["foreign class", "truncated", "short index", "far index", "word"],
)
def test_a_bad_file_is_named(folder, part, content, message):
    (folder / f"ind.citeseer.{part}").write_bytes(content)
    with pytest.raises(InputError, match=message):
        graphs.planetoid("citeseer", folder)


def test_missing_files_are_named(folder):
    with pytest.raises(InputError, match="lacks ind.pubmed.y, "):
        graphs.planetoid("pubmed", folder)


@pytest.fixture
def url(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_only_whole_files_are_cached_and_each_is_downloaded_once(folder, url, capsys):
    served = folder / "ind.citeseer.graph"
    whole = served.read_bytes()
    served.write_text("<html>Please sign in</html>")
    with pytest.raises(InputError, match="could not download .*citeseer.graph.* --data DIR"):
        graphs.planetoid("citeseer", url=url)
    served.unlink()
    with pytest.raises(InputError, match="404"):
        graphs.planetoid("citeseer", url=url)

    served.write_bytes(whole)
    capsys.readouterr()
    for _ in range(2):
        assert graphs.planetoid("citeseer", url=url).test.tolist() == [3, 5]
    assert capsys.readouterr().out.count("Downloading") == 2
    cached = (folder.parent / "cache" / "wgtensor" / "planetoid").iterdir()
    assert sorted(path.name for path in cached) == sorted(path.name for path in folder.iterdir())
