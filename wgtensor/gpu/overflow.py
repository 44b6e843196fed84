"""The warning that int32 overflowed where PyTorch would have used int64.

A kernel whose checked arithmetic wraps sets a flag on the device. The flag travels back with
whatever the host reads next, so finding out costs no dispatch and no wait. There is one flag for
the process, and once it has been seen it is never read again.
"""

from wgtensor.errors import warn_at_caller
from wgtensor.gpu.buffer import Buffer

FLAG = "wt_overflow"  # Its name in shaders.
FLAG_BYTES = 4


class OverflowFlag:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.is_in_use = False
        self.has_warned = False

    def binding(self) -> Buffer:
        self.is_in_use = True
        return self.buffer


def warn() -> None:
    message = (
        "an int32 result before this read overflowed, and so is wrong. For 64-bit integers, as in "
        "PyTorch, call wt.use_pytorch_dtypes(True) before making any tensor"
    )
    warn_at_caller(RuntimeWarning(message))
