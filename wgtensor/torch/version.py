"""The device stands on private parts of PyTorch, so it takes only the tested version."""

import os
import warnings

TESTED = "2.13"
_INSTALL = "pip install 'wgtensor[torch]'"


def require_tested_torch() -> None:
    try:
        import torch
        import wrapt  # noqa: F401
    except ModuleNotFoundError as missing:
        raise ImportError(f"wgtensor.torch needs {missing.name}: {_INSTALL}") from missing
    found = str(torch.__version__)
    if found.split(".")[:2] == TESTED.split("."):
        return
    problem = f"wgtensor.torch is tested with torch {TESTED}, but this is torch {found}"
    if os.environ.get("WGTENSOR_TORCH_UNTESTED") != "1":
        raise ImportError(
            f"{problem}. Get that version with {_INSTALL}, or set WGTENSOR_TORCH_UNTESTED=1 to "
            "try this one, which may crash."
        )
    warnings.warn(problem, stacklevel=3)
