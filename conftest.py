"""What every test and docstring example may take for granted."""

import contextlib
import os

import numpy as np
import pytest

# An op that the PyTorch device lacks must not pass by running on the CPU.
os.environ["WGTENSOR_TORCH_FALLBACK"] = "0"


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
