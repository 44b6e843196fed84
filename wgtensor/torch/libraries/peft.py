"""PEFT reads an adapter onto the accelerator, even for a model that is not there."""

from __future__ import annotations

import inspect
from typing import Any

import wrapt

from wgtensor.torch.tensors import NAME, is_on_device


def adapt(module: Any) -> None:
    infer_device = module.infer_device

    def loaded(load: Any, model: Any, args: Any, kwargs: Any) -> Any:
        call = inspect.signature(load).bind(*args, **kwargs)
        is_left_open = call.arguments.get("torch_device") is None
        is_elsewhere = not any(map(is_on_device, model.parameters()))
        if is_left_open and is_elsewhere and infer_device() == NAME:
            call.arguments["torch_device"] = "cpu"
        return load(*call.args, **call.kwargs)

    wrapt.wrap_function_wrapper(module.PeftModel, "load_adapter", loaded)
