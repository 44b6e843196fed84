"""Keeps the libraries' global state from passing between tests."""

import pytest
from accelerate.state import AcceleratorState, GradientState
from lightning.fabric.plugins.environments import MPIEnvironment

# To look for a cluster, Lightning would start MPI in this process, which other tests share.
MPIEnvironment.detect = staticmethod(lambda: False)


@pytest.fixture(autouse=True)
def _no_shared_state():
    """accelerate keeps its first device and precision for the whole process."""
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
