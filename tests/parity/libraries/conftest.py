import pytest
from accelerate.state import AcceleratorState, GradientState


@pytest.fixture(autouse=True)
def _no_shared_state():
    """accelerate keeps its first device and precision for the whole process."""
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
