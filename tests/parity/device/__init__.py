"""Tests of the PyTorch device."""

import os

# For the suites that run as programs, without conftest.py.
os.environ["WGTENSOR_TORCH_FALLBACK"] = "0"
