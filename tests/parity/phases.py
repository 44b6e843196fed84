"""What is unique in the results of `op_db`'s decompositions.

An eigenvector or a singular vector is defined only up to a phase, and `eig` gives its values in no
fixed order. So results, and their gradients, are compared through these functions, in either API.
"""


def _projectors(left, right):
    """The outer product of each two columns, in which a phase that they share cancels."""
    return left.unsqueeze(-2) * right.conj().unsqueeze(-3)


def _order(values):
    """Along a slanted line, since conjugates have the same real part."""
    return (values.real + 0.37 * values.imag).detach().argsort(-1)


def _eigh(result):
    values, vectors = result
    return values, _projectors(vectors, vectors)


def _eig(result):
    values, projectors = _eigh(result)
    order = _order(values)
    return values.gather(-1, order), projectors.take_along_dim(order[..., None, None, :], -1)


def _svd(u, values, v):
    """The columns that only a full decomposition has may be any that are orthonormal."""
    count = values.shape[-1]
    left, right = u[..., :count], v[..., :count]
    whole = [(x.mH @ x).detach() for x in (u, v)]
    return values, _projectors(left, left), _projectors(left, right), *whole


INVARIANTS = {
    "linalg.eigh": _eigh,
    "linalg.eig": _eig,
    "linalg.eigvals": lambda values: values.gather(-1, _order(values)),
    "linalg.svd": lambda result: _svd(result.U, result.S, result.Vh.mH),
    "svd": lambda result: _svd(*result),
}
