"""Importing this gives PyTorch a device named "webgpu". See docs/pytorch.md."""

from wgtensor.torch.version import require_usable_torch as _require_usable_torch

_require_usable_torch()

from wgtensor.torch.install import install as _install  # noqa: E402
from wgtensor.torch.sharing import from_torch, to_torch  # noqa: E402

_install()

__all__ = ["from_torch", "to_torch"]
