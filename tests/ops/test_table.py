"""The op table leaves nothing out."""

import re
from pathlib import Path

import wgtensor as wt
from tests.ops.table import OPS

TESTS = Path(__file__).parents[1]

# Public names that are no function of their operands' values, by the file that tests them.
WITHOUT_A_ROW = {
    "ops/test_numpy_habits.py": "to_numpy",
    "test_array_api.py": "to_device",
    "ops/test_random.py": """
        Generator manual_seed initial_seed get_rng_state set_rng_state rand rand_like randn
        randn_like randint randint_like randperm normal normal_ uniform_ bernoulli bernoulli_
        multinomial exponential_
    """,
    "ops/test_samplers.py": "standard_gamma sample_dirichlet sample_beta poisson binomial",
    "ops/test_special.py": """
        lgamma digamma polygamma mvlgamma igamma igammac erfinv i0 sinc
        lgamma_ digamma_ polygamma_ mvlgamma_ igamma_ igammac_ erfinv_ i0_ sinc_
    """,
    "ops/test_random_dtypes.py": "cauchy_ geometric_ log_normal_",
    "ops/test_host_data.py": """
        tensor as_tensor from_numpy new_tensor empty empty_like new_empty numpy item tolist cpu to
        device dtype shape Size size ndim dim numel nelement broadcast_shapes is_tensor
        is_floating_point equal allclose FloatTensor LongTensor cuda type element_size finfo iinfo
        get_default_dtype e inf nan pi
    """,
    "ops/test_wide_host_data.py": "double cfloat cdouble",
    "ops/test_every_dtype.py": "half bfloat16 byte char short",
    "optim/test_sparse.py": "is_sparse to_dense coalesce indices values",
    "ops/test_complex_functions.py": """
        complex polar angle sgn sgn_ conj_physical conj_physical_ isreal is_complex nextafter
        nextafter_
    """,
    "ops/test_complex_views.py": """
        real imag conj adjoint H mH view_as_real view_as_complex is_conj is_neg resolve_conj
        resolve_neg
    """,
    "ops/test_decompositions.py": "geqrf orgqr ormqr",
    "ops/test_solvers.py": """
        cholesky_inverse cholesky_solve det inverse logdet lu_unpack matrix_exp matrix_power slogdet
        vander
    """,
    "ops/test_einsum.py": "einsum",
    "ops/test_short_time.py": """
        stft istft hann_window hamming_window blackman_window bartlett_window kaiser_window
    """,
    "ops/test_aliasing.py": "is_contiguous stride storage_offset",
    "ops/test_in_place_views.py": "unsqueeze_ squeeze_ transpose_ t_",
    "ops/test_segments.py": "use_deterministic_algorithms are_deterministic_algorithms_enabled",
    "autograd/test_backward.py": "backward grad grad_fn is_leaf register_hook retain_grad",
    "autograd/test_writes.py": "data detach_ requires_grad requires_grad_",
}


def public_names():
    return {*wt.ops.__all__, *(name for name in dir(wt.Tensor) if not name.startswith("_"))}


def test_every_exported_op_has_a_row():
    covered = {name for names in WITHOUT_A_ROW.values() for name in names.split()}
    for op in OPS:
        for name in (op.name, *op.aliases):
            covered |= {name, f"{name}_"} if op.in_place else {name}
    assert sorted(public_names() - covered) == []


def test_names_without_a_row_are_used_where_the_list_says():
    for path, names in WITHOUT_A_ROW.items():
        source = (TESTS / path).read_text()
        assert [name for name in names.split() if not re.search(rf'[."]{name}\b', source)] == []


def test_rows_have_distinct_names():
    assert len({str(op) for op in OPS}) == len(OPS)
