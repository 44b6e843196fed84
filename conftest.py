"""What every docstring example may take for granted."""

import contextlib

import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    import wgtensor as wt

    doctest_namespace.update(wt=wt, np=np)


@pytest.fixture(autouse=True)
def _short_floats_in_examples(request):
    """The last digits of a function such as `exp` depend on the driver."""
    is_example = isinstance(request.node, pytest.DoctestItem)
    with np.printoptions(precision=4) if is_example else contextlib.nullcontext():
        yield
