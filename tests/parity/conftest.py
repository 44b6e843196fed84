"""Settings for the comparisons with PyTorch."""

import torch
from torch.testing._internal import common_utils

from tests.parity import vision

vision.load()

collect_ignore = ["device/transformers_models.py"]  # It runs only beside transformers' own tests.

# Each draw of samples looks for a unittest case on the stack, and pytest has none. The search reads
# every loaded module for each frame, and took longer than many of the comparisons.
common_utils.extract_test_fn = lambda: None

# Each sample is seeded. A GPU that PyTorch has not opened keeps the seed for later, with a
# formatted stack trace that costs more than most samples. No test here uses these devices.
for unused_device in (torch.cuda, torch.xpu, torch.mtia):
    unused_device.manual_seed_all = lambda seed: None
