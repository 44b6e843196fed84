"""The direct solvers' values, gradients, transforms and errors."""

import itertools

import numpy as np
import pytest
import scipy.linalg

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, assert_close, bits, counted
from tests.ops.matrices import adjoint, definite, normal, over_dtypes
from wgtensor import linalg
from wgtensor.linalg import LinAlgError

inv, solve = np.linalg.inv, np.linalg.solve


def gram(x):
    return x @ adjoint(x)


def lu_by_scipy(a):
    return tuple(np.stack(x) for x in zip(*map(scipy.linalg.lu, a)))[1:]


def lu_solve(**options):
    return lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b, **options)


def triangular(**options):
    return lambda a, b: linalg.solve_triangular(a, b, **options)


# Each takes two batches of matrices, and comes with its reference. The first ones cover every rule.
FUNCTIONS = {
    "solve": (linalg.solve, solve),
    "cholesky": (lambda a, b: linalg.cholesky(gram(a)), lambda a, b: np.linalg.cholesky(gram(a))),
    "lu wide": (lambda a, b: linalg.lu(b[..., :2, :])[1:], lambda a, b: lu_by_scipy(b[:, :2])),
    "lu tall": (lambda a, b: linalg.lu(b[..., :2])[1:], lambda a, b: lu_by_scipy(b[..., :2])),
    "lu_solve": (lu_solve(), solve),
    "det": (lambda a, b: wt.det(b), lambda a, b: np.linalg.det(b)),
    "slogdet": (lambda a, b: wt.slogdet(b), lambda a, b: np.linalg.slogdet(b)),
    "matrix_exp": (lambda a, b: wt.matrix_exp(b), lambda a, b: scipy.linalg.expm(b)),
    "solve right": (lambda a, b: linalg.solve(a, b, left=False), lambda a, b: b @ inv(a)),
    "solve vectors": (
        lambda a, b: linalg.solve(a, b[..., 0]),
        lambda a, b: solve(a, b[..., :1])[..., 0],
    ),
    "cholesky upper": (
        lambda a, b: linalg.cholesky(gram(a).triu() + gram(a).tril(-1), upper=True),
        lambda a, b: adjoint(np.linalg.cholesky(gram(a))),
    ),
    "lu_solve adjoint": (lu_solve(adjoint=True), lambda a, b: solve(adjoint(a), b)),
    "lu_solve right": (lu_solve(left=False), lambda a, b: b @ inv(a)),
    "lu_solve both": (lu_solve(left=False, adjoint=True), lambda a, b: b @ inv(adjoint(a))),
    "lu_unpack": (
        lambda a, b: wt.lu_unpack(*linalg.lu_factor(b))[1:],
        lambda a, b: lu_by_scipy(b),
    ),
    "upper": (triangular(upper=True), lambda a, b: solve(np.triu(a), b)),
    "unit right": (
        triangular(upper=False, left=False, unitriangular=True),
        lambda a, b: b @ inv(np.tril(a, -1) + np.eye(a.shape[-1])),
    ),
    "inverse": (lambda a, b: wt.inverse(a), lambda a, b: inv(a)),
    "logdet": (lambda a, b: wt.logdet(a), lambda a, b: np.log(np.linalg.det(a))),
    "matrix_power": (
        lambda a, b: wt.matrix_power(a, -5),
        lambda a, b: np.linalg.matrix_power(a, -5),
    ),
    "cholesky_solve": (
        lambda a, b: wt.cholesky_solve(b, a),
        lambda a, b: solve(gram(np.tril(a)), b),
    ),
    "cholesky_inverse": (
        lambda a, b: wt.cholesky_inverse(a, upper=True),
        lambda a, b: inv(gram(adjoint(np.triu(a)))),
    ),
    "vecdot": (linalg.vecdot, lambda a, b: (a.conj() * b).sum(-1)),
    "vander": (
        lambda a, b: linalg.vander(b[..., 0], 4),
        lambda a, b: b[..., :1] ** np.arange(4),
    ),
}
every_function = pytest.mark.parametrize("name", FUNCTIONS)
every_rule = pytest.mark.parametrize("name", list(FUNCTIONS)[: None if EXHAUSTIVE else 9])


def operands(dtype, batch=2, n=3):
    a = normal(dtype, batch, n, n) / 2 + 2 * np.eye(n, dtype=dtype)
    return a, normal(dtype, batch, n, n, seed=1)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def assert_all_close(found, expected, dtype):
    for own, wanted in zip(as_tuple(found), as_tuple(expected), strict=True):
        assert own.dtype.real.name == np.finfo(dtype).dtype.name
        assert_close(own, wanted, 200 * np.finfo(dtype).eps)


@over_dtypes("float32", "complex128")
@every_function
def test_values(name, dtype):
    function, reference = FUNCTIONS[name]
    arrays = operands(dtype)
    tensors = [wt.tensor(x.T.copy()).permute(2, 1, 0) for x in arrays]
    assert_all_close(function(*tensors), reference(*arrays), dtype)
    for tensor, array in zip(tensors, arrays):
        np.testing.assert_array_equal(tensor.numpy(), array)


@every_function
def test_empty_batches_and_matrices(name):
    function, _ = FUNCTIONS[name]
    full = as_tuple(function(*map(wt.tensor, operands("float32"))))
    a, b = (wt.tensor(x, requires_grad=True) for x in operands("float32", 0))
    results = as_tuple(function(a, b))
    assert [x.shape for x in results] == [(0, *x.shape[1:]) for x in full]
    results[-1].sum().backward()
    if name not in ("solve vectors", "vander"):
        a, b = (wt.tensor(x, requires_grad=True) for x in operands("float32", 2, 0))
        result = as_tuple(function(a, b))[-1]
        result.sum().backward()
        assert result.tolist() == {"det": [1, 1]}.get(name, [0, 0] if result.numel() else [[], []])


def projected(function, dtype):
    """A real number that depends on every result."""

    def loss(*tensors):
        terms = [
            (x * wt.tensor(normal(dtype, *x.shape))).sum() for x in as_tuple(function(*tensors))
        ]
        return sum(terms).real

    return loss


def assert_gradients_to_second_order(loss, arrays):
    """Against central differences along one random direction."""
    directions = [normal(x.dtype.name, *x.shape, seed=2) for x in arrays]
    numbers = tuple(range(len(arrays)))

    def slope(*tensors):
        grads = wt.func.grad(loss, numbers)(*tensors)
        return sum((g.conj() * wt.tensor(v)).sum().real for g, v in zip(grads, directions))

    for function, step in ((loss, 1e-6), (slope, 1e-6)):
        across = [normal(x.dtype.name, *x.shape, seed=3) for x in arrays]
        grads = wt.func.grad(function, numbers)(*map(wt.tensor, arrays))
        found = sum(np.vdot(g.numpy(), v).real for g, v in zip(grads, across))
        ahead, behind = (
            function(*[wt.tensor(x + h * v) for x, v in zip(arrays, across)]).item()
            for h in (step, -step)
        )
        assert found == pytest.approx((ahead - behind) / (2 * step), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("dtype", ["complex128", "float64"][: 1 + EXHAUSTIVE])
@every_rule
def test_gradients(name, dtype):
    assert_gradients_to_second_order(projected(FUNCTIONS[name][0], dtype), operands(dtype))


def cofactors(a):
    others = [np.arange(len(a)) != n for n in range(len(a))]
    minors = [[np.linalg.det(a[rows][:, columns]) for columns in others] for rows in others]
    return minors * (-1) ** np.indices(a.shape).sum(0)


@pytest.mark.parametrize("dtype", ["complex128", "float64"][: 1 + EXHAUSTIVE])
def test_gradients_of_det_at_singular_matrices(dtype):
    x = np.round(3 * normal(dtype, 5, 5))
    ranks = [x[:, :rank] @ x[:rank] for rank in range(5)]
    a = np.stack([*ranks, np.eye(5, k=1), np.eye(5, k=2), np.diag([1, 0, 2, 0, 3])]) / 8
    grads = wt.func.grad(lambda a: wt.det(a).sum().real)(wt.tensor(a))
    assert_close(grads, np.conj([cofactors(each) for each in a]), 1e-12)
    assert_gradients_to_second_order(projected(wt.det, dtype), [a])


@every_rule
def test_vmap(name):
    function, _ = FUNCTIONS[name]
    a, b = map(wt.tensor, operands("float32"))
    for dims in ((0, 0), (0, None), (None, 0)):
        given = [x[0] if dim is None else x for x, dim in zip((a, b), dims)]
        expected = [x.numpy() for x in as_tuple(function(*wt.broadcast_tensors(*given)))]
        assert_all_close(wt.vmap(function, dims)(*given), tuple(expected), "float32")


@every_rule
def test_compile_and_export_never_wait(name, tmp_path):
    function, _ = FUNCTIONS[name]
    tensors = tuple(map(wt.tensor, operands("float32")))
    with counted() as cost:
        found = wt.compile(function)(*tensors)
    assert cost.readbacks == 0
    assert list(map(bits, as_tuple(found))) == list(map(bits, as_tuple(function(*tensors))))
    wt.export(function, tensors, tmp_path)
    assert "@compute" in (tmp_path / "model.js").read_text()


def test_batch_dims_broadcast():
    a, b = definite("float32", 2, 1, 3, 3), normal("float32", 4, 1, 5, 3, 2)
    assert_close(linalg.solve(a, b), solve(a, b))
    assert_close(lu_solve()(a, b), solve(a, b))
    assert_close(linalg.solve(a, b[0, 0, 0, :, 0]), solve(a, b[0, 0, 0, :, :1])[..., 0])


def test_without_pivoting():
    p, lower, upper = linalg.lu([[1.0, 3.0], [2.0, 4.0]], pivot=False)
    assert (p.shape, lower.tolist(), upper.tolist()) == ((0,), [[1, 0], [2, 1]], [[1, 3], [0, -2]])
    assert linalg.lu_factor_ex([[0.0, 1.0], [1.0, 0.0]], pivot=False).info.item() == 1


def test_tensor_systems_and_chains():
    a, b = normal("float32", 6, 6) + 4 * np.eye(6, dtype="float32"), normal("float32", 3, 2)
    assert_close(linalg.tensorinv(a.reshape(2, 3, 6)), np.linalg.tensorinv(a.reshape(2, 3, 6)))
    a = a.reshape(3, 2, 6).transpose(2, 0, 1)
    assert_close(linalg.tensorsolve(a, b, [0]), np.linalg.tensorsolve(a, b, [0]))
    chain = [normal("float32", *shape) for shape in ((4,), (4, 2), (2, 5), (5, 3))]
    assert_close(linalg.multi_dot(chain), np.linalg.multi_dot(chain))
    assert wt.vander([2, 3], 0).shape == (2, 0) and wt.vander([2], 2, True).tolist() == [[1, 2]]
    tall = wt.ones(2000, 2)
    with counted() as cost:
        linalg.multi_dot([tall, tall.T, tall])
    assert cost.peak_bytes < 2000 * 100


def failing(n, *places):
    """Identities, each with zeros on its diagonal from a place on."""
    return wt.tensor(np.float32([np.diag(np.arange(1, n + 1) < place) for place in places]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (linalg.cholesky, r"cholesky: {}.*\(the leading minor of order 3 is not positive-definite"),
        (linalg.inv, "inv: {}The diagonal element 3 is zero"),
        (wt.cholesky_inverse, "cholesky_inverse: {}The diagonal element 3 is zero"),
        (lambda a: linalg.lu_factor(a).LU, r"lu_factor: {}U\[3,3\] is zero"),
        (lambda a: linalg.solve(a, a), "solve: {}The solver failed because .* is singular"),
    ],
)
def test_a_failure_raises_at_the_call_or_follows_the_data(function, message):
    a = failing(4, 9, 3, 3)
    with pytest.raises(LinAlgError, match="^" + message.format(r"\(Batch element 1\): ")):
        function(a)
    with pytest.raises(LinAlgError, match="^" + message.format("")):
        function(a[1])
    for transform in (wt.compile, wt.vmap):
        result = transform(function)(a)
        with pytest.raises(LinAlgError, match="^" + message.format("")):
            result.tolist()
    assert function(a[0]).tolist() == np.eye(4).tolist()


def test_info_names_the_first_failure_with_no_wait():
    a = failing(70, 99, 1, 33, 70)
    functions = linalg.cholesky_ex, linalg.lu_factor_ex, linalg.inv_ex
    with counted() as cost:
        infos = [function(a).info for function in functions] + [linalg.solve_ex(a, a).info]
    assert cost.readbacks == 0
    assert [(x.dtype, x.tolist()) for x in infos] == [(wt.int32, [0, 1, 33, 70])] * 4


@over_dtypes("float32")
def test_nan_does_not_pass_for_success(dtype):
    a = np.stack([definite(dtype, 40, 40)] * 3)
    a[0, 35, 35] = a[1, 37, 2] = np.nan
    a[2, 5, 1] = np.inf
    assert linalg.cholesky_ex(a).info.tolist() == [36, 38, 6]
    for result in (linalg.inv_ex(a[:2]).inverse, wt.det(a[:2]), wt.matrix_exp(a)):
        assert np.isnan(result.numpy().reshape(len(result), -1)).any(1).all()


@over_dtypes("float32")
def test_cholesky_takes_an_infinite_diagonal_as_lapack_does(dtype):
    factor, info = linalg.cholesky_ex(np.array([[np.inf, 1], [1, 4]], dtype))
    assert (factor.tolist(), info.item()) == ([[np.inf, 0], [0, 2]], 0)
    assert linalg.cholesky_ex(np.array([[1, 0], [0, -np.inf]], dtype)).info.item() == 2


def test_matrix_exp_keeps_a_slow_rate_beside_a_fast_one():
    found = wt.matrix_exp([[-1e8, 0, 0], [1e8, -1, 0], [0, 0, -30]]).numpy()
    expected = [[0, 0, 0], [np.exp(-1), np.exp(-1), 0], [0, 0, np.exp(-30)]]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_matrix_exp_of_a_huge_norm_is_right_or_raises():
    a = wt.tensor([[[-1e30, 0], [0, -3e38]], [[0, 1e30], [0, 0]]])
    assert_close(wt.matrix_exp(a), [[[0, 0], [0, 0]], [[1, 1e30], [0, 1]]])
    with pytest.raises(ValueError, match=r"^matrix_exp: .* below 2\*\*32"):
        wt.compile(wt.matrix_exp)(a).tolist()


def test_bad_arguments():
    eye = wt.eye(2)
    of_one = linalg.cholesky, linalg.inv, linalg.det, linalg.slogdet, wt.cholesky_inverse
    bad = (wt.ones(2), ValueError), (wt.ones(2, 3), ValueError), (eye.long(), TypeError)
    for function, (x, kind) in itertools.product((*of_one, linalg.matrix_exp), bad):
        with pytest.raises(kind, match=f"^{function.__name__}: "):
            function(x)
    for kind, message, call in [
        (TypeError, "not float16", lambda: linalg.lu(eye.half())),
        (TypeError, "B is float64", lambda: linalg.solve(eye, eye.double())),
        (ValueError, "do not suit A @ X", lambda: linalg.solve(eye, wt.ones(3))),
        (ValueError, "do not suit X @ A", lambda: linalg.solve(eye, wt.ones(2), left=False)),
        (ValueError, "broadcast", lambda: linalg.solve(wt.ones(3, 2, 2), wt.ones(4, 2, 2))),
        (ValueError, "pivots of shape", lambda: linalg.lu_solve(eye, [1], eye)),
        (RuntimeError, "pivot 3 is not a row", lambda: linalg.lu_solve(eye, [1, 3], eye)),
        (RuntimeError, "pivot 0 is not a row", lambda: wt.lu_unpack(eye, [0, 1])),
        (ValueError, "square", lambda: linalg.matrix_power(wt.ones(2, 3), 2)),
        (ValueError, "same product", lambda: linalg.tensorinv(wt.ones(2, 3, 5))),
        (ValueError, "square system", lambda: linalg.tensorsolve(wt.ones(2, 3), wt.ones(2))),
        (ValueError, "no chain", lambda: linalg.multi_dot([eye, wt.ones(2), eye])),
    ]:
        with pytest.raises(kind, match=message):
            call()
