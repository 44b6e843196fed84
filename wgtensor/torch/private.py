"""Every private name of PyTorch's that the device uses, under a name that says what it is for.

These are what a new version of PyTorch may break, so importing this looks each one up, but for
those in Dynamo's slow modules. ATen's ops are not listed, even those whose names start with an
underscore, since the dispatcher knows them by their schemas.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter, methodcaller
from types import CodeType
from typing import Any

import torch
from torch.utils import _pytree as trees
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode as DispatchMode

__all__ = ["DispatchMode", "trees"]

_C = torch._C

# Making a device in Python.
DeviceGuard, DeviceHooks = _C._acc.DeviceGuard, _C._acc.PrivateUse1Hooks
DEVICE_TYPE = _C._autograd.DeviceType.PrivateUse1
added_device_name = _C._get_privateuse1_backend_name
add_device = backend_registration._setup_privateuseone_for_python_backend

# Tensors and storages without memory.
tensor_without_data = _C._acc.create_empty_tensor
storage_at = _C._construct_storage_from_data_pointer
swap_addresses = torch.UntypedStorage._swap_data_ptr_
new_storage = _C.StorageBase.__new__
WRITE_FILE, SET_FROM_FILE, BYTESWAP = "_write_file", "_set_from_file", "_byteswap"
SHARING_METHODS = "_share_fd_cpu_", "_share_filename_cpu_"
base_of, version_of = attrgetter("_base"), attrgetter("_version")
identity_of = attrgetter("_cdata")
tensor_of_subclass = torch.Tensor._make_wrapper_subclass
no_torch_function = _C._disabled_torch_function_impl

# The dispatcher.
schema_of = attrgetter("_schema")
has_kernel, has_kernel_for = _C._dispatch_has_kernel, _C._dispatch_has_kernel_for_dispatch_key
without_keys, without_torch_function = _C._ExcludeDispatchKeyGuard, _C.DisableTorchFunction
below_autograd = _C._AutoDispatchBelowADInplaceOrView
count_of_dispatch_modes = _C._len_torch_dispatch_stack
is_tracing, _TRACER_KEY = _C._is_tracing, _C._parse_dispatch_key("Tracer")
is_fused_attention_enabled = _C._get_overrideable_sdp_enabled

LeafNode = _C._functions.AccumulateGrad
node_number, next_node_number = methodcaller("_sequence_nr"), _C._autograd._get_sequence_nr
add_to_each = torch._foreach_add_
profiler_activities = _C._autograd._supported_activities
DYNAMO = "torch._dynamo"

# A `Work` of torch.distributed's, and DDP's reducer.
SOURCE_RANK_METHODS = "_source_rank", "source_rank"
REDUCER_SET_UP_METHODS = "__init__", "_set_static_graph"
use_counts_of = methodcaller("_get_local_used_map")


def key_set(key: str) -> Any:
    return _C.DispatchKeySet(getattr(_C.DispatchKey, key))


def is_subclass_in_python(tensor: torch.Tensor) -> bool:
    return bool(_C._dispatch_keys(tensor).has(_C.DispatchKey.Python))


def call_composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Run PyTorch's own kernel that builds the op from others."""
    return op._op_dk(_C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def call_in_parts(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Run the op as others: by its decomposition in Python, or by its kernel for any device."""
    from torch._decomp import decomposition_table

    if has_kernel_for(op.name(), "CompositeImplicitAutograd"):
        return call_composite(op, *args, **kwargs)
    if op in decomposition_table:
        return decomposition_table[op](*args, **kwargs)
    if has_kernel_for(op.name(), "CompositeExplicitAutograd"):
        return op._op_dk(_C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
    return NotImplemented


def take_layout(tensor: torch.Tensor, model: torch.Tensor) -> None:
    """Give a tensor of a subclass another's sizes and strides."""
    with _C._DisableTorchDispatch(), below_autograd():
        place = model.storage_offset(), model.shape, model.stride()
        keys = _C._dispatch_tls_local_include_set() | key_set("Meta")
        with _C._ForceDispatchKeyGuard(keys, _C._dispatch_tls_local_exclude_set()):
            torch.ops.aten.set_.source_Storage_storage_offset(
                tensor, torch.Tensor.untyped_storage(tensor), *place
            )


def is_transformed() -> bool:
    """Whether `torch.func` or forward mode is at work."""
    is_dual = torch.autograd.forward_ad._current_level >= 0
    return bool(_C._are_functorch_transforms_active() or is_dual)


def is_observed() -> bool:
    """Whether a transform, a dispatch mode or the JIT's tracer has to see each op."""
    return is_transformed() or bool(count_of_dispatch_modes() or is_tracing())


def untraced(function: Callable[..., Any], *args: Any) -> Any:
    """Call it out of sight of `torch.jit.trace`, under which sizes are tensors."""
    tracer = _C._get_tracing_state()
    # PyTorch lets the state change only while the tracer's key is allowed.
    with _C._SetExcludeDispatchKeyGuard(_TRACER_KEY, False):
        try:
            _C._set_tracing_state(None)
            return function(*args)
        finally:
            _C._set_tracing_state(tracer)


def is_op(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload)


def hint_of(size: Any) -> int:
    """A traced size's value in the example. Unlike `int`, this adds no guard."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def has_only_keys_of(tensor: torch.Tensor, model: torch.Tensor) -> bool:
    """Another device, layout or kind of wrapper would each add a dispatch key."""
    keys = _C._dispatch_keys(model)
    return bool(_C._dispatch_keys(tensor) | keys == keys)


def hide_from_dynamo(code: CodeType) -> None:
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def aot_backend(compile_graph: Callable[[Any], Any]) -> Any:
    """A backend for Dynamo, which hands each forward and backward graph to the function."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    def compiler(graph: Any, example_inputs: Any) -> Any:
        return make_boxed_func(compile_graph(graph))

    return aot_autograd(
        fw_compiler=compiler, bw_compiler=compiler, keep_inference_input_mutations=True
    )


def trace_as_plain_object(kind: type) -> None:
    """Dynamo finds some kinds of object by their exact class, and takes a subclass for another."""
    from torch._dynamo.variables.builder import VariableBuilder

    with suppress(AttributeError):  # Without these, only a function that uses one fails to compile.
        for traces_numpy in (False, True):
            builders = VariableBuilder._type_dispatch_impl(traces_numpy)
            builders[kind] = VariableBuilder.wrap_user_defined


# The objects inside PyTorch that the device replaces, each as its owner and its name.
ENGINE = torch.autograd.Variable, "_execution_engine"
INDUCTOR = torch._TorchCompileInductorWrapper, "__call__"
scoped_library = torch.library._scoped_library  # Its kernels last for one `with` block.
RESIZERS = _C._nn  # Its functions whose names start with `upsample_`.
FORMATTER = torch._tensor_str, "_Formatter"
DATA_PARALLEL_DEVICE = sys.modules["torch.nn.parallel.data_parallel"], "_get_available_device_type"
DDP_DEVICE_INDEX = sys.modules["torch.nn.parallel.distributed"], "_get_device_index"
LOADER_PINS = torch.utils.data.dataloader._BaseDataLoaderIter, "_pin_memory"
FAST_PATH_DEVICE = backend_registration, "_privateuse1_backend_name"
# Adafactor's step reads from the device for each tensor, so there is nothing to fuse.
OPTIMIZER_STEPS = [
    (name, (sys.modules[f"torch.optim.{name}"], f"_{kind}_{name}"))
    for kind, names in {
        "multi_tensor": "adadelta adagrad adam adamax asgd nadam radam rmsprop rprop sgd",
        "fused": "adam sgd",
    }.items()
    for name in names.split()
]


def inside_no_grad(public: Any) -> tuple[Any, str]:
    """The function that a clipping function wraps. A program may have imported the outer one."""
    return public.__closure__[0], "cell_contents"


def inside_logger(public: Any) -> tuple[Any, str]:
    """Likewise for a function of `torch.distributed`, whose wrapper logs its errors."""
    return public.__closure__[public.__code__.co_freevars.index("func")], "cell_contents"


def replace(place: tuple[Any, str], make: Callable[[Any], Any]) -> None:
    """`make` gets the original."""
    setattr(*place, make(getattr(*place)))


def _look_up(owner: Any, names: str) -> None:
    attrgetter(*names.split())(owner)


# The names that the code above reaches only when it is called.
_look_up(_C, "_dispatch_keys _are_functorch_transforms_active")
_look_up(_C, "_get_tracing_state _set_tracing_state _SetExcludeDispatchKeyGuard")
_look_up(_C._dynamo.eval_frame, "_FrameAction.SKIP _FrameExecStrategy set_code_exec_strategy")
_look_up(torch, "Tensor._base Tensor._version Generator._cdata autograd.forward_ad._current_level")
_look_up(torch.ops.aten.add.Tensor, "_schema _op_dk")
_look_up(torch.UntypedStorage, " ".join([WRITE_FILE, SET_FROM_FILE, BYTESWAP, *SHARING_METHODS]))
_look_up(LeafNode, "_sequence_nr")
for _clip in (torch.nn.utils.clip_grad_norm_, torch.nn.utils.clip_grad_value_):
    _look_up(_clip, "__wrapped__")
for _place in (
    ENGINE,
    INDUCTOR,
    FORMATTER,
    DATA_PARALLEL_DEVICE,
    DDP_DEVICE_INDEX,
    FAST_PATH_DEVICE,
):
    _look_up(*_place)
for _, _place in OPTIMIZER_STEPS:
    _look_up(*_place)
