"""Names that every docstring example may use without importing them."""

import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    import wgtensor as wt

    doctest_namespace.update(wt=wt, np=np)
