"""Importing this gives PyTorch a device named "webgpu". See docs/pytorch.md."""

from wgtensor.torch.version import require_tested_torch as _require_tested_torch

_require_tested_torch()

from wgtensor.torch.install import install as _install  # noqa: E402
from wgtensor.torch.sharing import from_torch, to_torch  # noqa: E402

_install()

__all__ = ["from_torch", "to_torch"]
