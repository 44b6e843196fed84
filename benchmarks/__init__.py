"""wgtensor beside its peers. Run `make bench`, or `python -m benchmarks --help`."""

import os

# No figure for the PyTorch device may include an op that ran on the CPU.
os.environ["WGTENSOR_TORCH_FALLBACK"] = "0"
