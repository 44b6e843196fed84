"""The device stands on private parts of PyTorch. It takes any version that has them all."""

import importlib

OLDEST, NEWEST_TESTED = (2, 12), (2, 14)


def require_usable_torch() -> None:
    oldest = "{}.{}".format(*OLDEST)
    for name, requirement in [("torch", f'"torch>={oldest}"'), ("wrapt", "wrapt")]:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as missing:
            if missing.name != name:  # It is there, and broken.
                raise
            raise ImportError(f"wgtensor.torch needs {name}: pip install {requirement}") from None
    try:
        importlib.import_module("wgtensor.torch.private")
    except (AttributeError, ImportError, KeyError) as missing:
        found = importlib.import_module("torch").__version__
        major, minor = NEWEST_TESTED
        raise ImportError(
            f"torch {found} lacks a private name that wgtensor.torch needs ({missing}). Versions "
            f"{oldest} to {major}.{minor} have it: "
            f'pip install "torch>={oldest},<{major}.{minor + 1}"'
        ) from missing
