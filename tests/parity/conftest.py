"""Settings for the comparisons with PyTorch."""

from torch.testing._internal import common_utils

# Each draw of samples looks for a unittest case on the stack, and pytest has none. The search reads
# every loaded module for each frame, and took longer than many of the comparisons.
common_utils.extract_test_fn = lambda: None
