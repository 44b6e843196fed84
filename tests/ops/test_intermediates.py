"""Ops over pairs of rows store nothing for each pair and feature, in either direction."""

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import assert_close, counted, random_floats

ROWS, WIDTH = 64, 256
EVERY_PAIR = 4 * ROWS * ROWS * WIDTH  # Bytes.
PAIRWISE = {
    **{f"cdist-{p}": lambda a, b, p=p: wt.cdist(a, b, p) for p in (0.5, 1, 2, 3, np.inf)},
    "cdist-exact": lambda a, b: wt.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist"),
    "cdist-vmap": lambda a, b: wt.vmap(lambda row: wt.cdist(row[None], b, 1))(a),
    "cosine_similarity": lambda a, b: F.cosine_similarity(a[:, None], b, dim=-1),
    "embedding_bag": lambda a, b: F.embedding_bag(
        wt.randint(ROWS, (ROWS, ROWS)), a, mode="sum", per_sample_weights=b[:, :ROWS]
    ),
    "matmul": lambda a, b: a[:, None, None] @ b[None, :, :, None],
    "attention": lambda a, b: F.scaled_dot_product_attention(
        a[:, None], b.view(2, -1, WIDTH), b.view(2, -1, WIDTH), enable_gqa=True
    ),
}


@pytest.mark.parametrize("name", PAIRWISE)
def test_peak_memory(name):
    a, b = (wt.randn(ROWS, WIDTH, requires_grad=True) for _ in range(2))
    with counted() as cost:
        PAIRWISE[name](a, b).sum().backward()
    assert cost.peak_bytes < EVERY_PAIR / 4
    assert a.grad.abs().sum().item() > 0 < b.grad.abs().sum().item()


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, np.inf])
def test_cdist_matches_norm_at_ties_and_at_zero(p):
    def derivatives(distances):
        a = wt.tensor([[1.0, 2.0, 3.0], [0.0, 0.0, 0.0]], requires_grad=True)
        b = wt.tensor([[1.0, 2.0, 3.0], [1.0, 0.0, 5.0], [2.0, -2.0, 1.0]], requires_grad=True)
        found = distances(a, b)
        first = wt.autograd.grad(found.square().sum(), [a, b], create_graph=True)
        second = wt.autograd.grad(first[0].square().sum(), [a, b], materialize_grads=True)
        return [each.detach() for each in (found, *first, *second)]

    expected = derivatives(lambda a, b: (a[:, None] - b).norm(p, -1))
    for found, wanted in zip(derivatives(lambda a, b: wt.cdist(a, b, p)), expected, strict=True):
        assert_close(found, wanted.numpy(), 1e-4)


@pytest.mark.parametrize("shapes", [((3, 4, 1), (4, 5)), ((3, 1, 1), (4, 5)), ((3, 4, 5), (4, 1))])
def test_cosine_similarity_broadcasts(shapes):
    a, b = (random_floats(*shape) for shape in shapes)
    x, y = (
        each / np.linalg.norm(each, axis=1, keepdims=True) for each in np.broadcast_arrays(a, b)
    )
    assert_close(F.cosine_similarity(wt.tensor(a), wt.tensor(b)), (x * y).sum(1))


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_embedding_bag_has_second_derivatives_and_maps(mode):
    ids = wt.tensor([[0, 2, 2], [1, 3, 0]])

    def bags(table, weights):
        return F.embedding_bag(
            ids, table, mode=mode, per_sample_weights=weights if mode == "sum" else None
        )

    def by_rows(table, weights):
        return (table[ids] * (weights[..., None] if mode == "sum" else 1 / 3)).sum(1)

    def curvature(function):
        def steepness(table, weights):
            slopes = wt.func.grad(lambda *both: function(*both).square().sum(), (0, 1))
            return sum(each.square().sum() for each in slopes(table, weights))

        return wt.vmap(wt.func.grad(steepness, (0, 1)), (None, 0))(table, weights)

    table, weights = wt.randn(4, 5), wt.randn(3, 2, 3)
    for found, expected in zip(curvature(bags), curvature(by_rows), strict=True):
        assert_close(found, expected.numpy(), 1e-3)
