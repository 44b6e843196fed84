"""PEFT reads adapters onto the accelerator and computes there, even for a model elsewhere."""

from __future__ import annotations

import inspect
from typing import Any

import wrapt

from wgtensor.gpu.device import is_open
from wgtensor.torch.libraries.wrappers import wrap_everywhere
from wgtensor.torch.tensors import NAME, is_on_device


def _only_if_in_use(infer_device: Any, owner: None, args: Any, kwargs: Any) -> Any:
    """Most callers name no model. Until the device is open, none can be on it."""
    found = infer_device(*args, **kwargs)
    return "cpu" if found == NAME and not is_open() else found


def adapt_detection(module: Any) -> None:
    wrap_everywhere(module, "infer_device", _only_if_in_use)


def adapt_model(module: Any) -> None:
    infer_device = module.infer_device

    def loaded(load: Any, model: Any, args: Any, kwargs: Any) -> Any:
        call = inspect.signature(load).bind(*args, **kwargs)
        is_left_open = call.arguments.get("torch_device") is None
        is_elsewhere = not any(map(is_on_device, model.parameters()))
        if is_left_open and is_elsewhere and infer_device() == NAME:
            call.arguments["torch_device"] = "cpu"
        return load(*call.args, **call.kwargs)

    wrapt.wrap_function_wrapper(module.PeftModel, "load_adapter", loaded)
