"""The base class of layers and models."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from wgtensor import ops
from wgtensor.compiler.function import Compiled
from wgtensor.core.hooks import Hook, HookHandle
from wgtensor.dtypes import bfloat16, float16, float32, float64
from wgtensor.errors import error, named_methods, user_code
from wgtensor.nn import pytorch, swapping
from wgtensor.nn.conversion import convert
from wgtensor.nn.gradients import clear_gradients
from wgtensor.nn.loading import EXTRA_STATE, IncompatibleKeys, declared_state, load_into
from wgtensor.nn.parameter import Parameter
from wgtensor.tensor import Tensor

M = TypeVar("M", bound="Module")

_TABLES = ("_parameters", "_modules", "_buffers", "_plain_tensors")


@named_methods
class Module:
    """Holds parameters, buffers and submodules by name, and runs `forward` when called.

    >>> class Scale(wt.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = wt.nn.Parameter(wt.tensor(2.0))
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(wt.ones(2)).tolist()
    [2.0, 2.0]
    >>> list(Scale().state_dict())
    ['factor']
    """

    _parameters: dict[str, Parameter | None]
    _modules: dict[str, Module | None]
    _buffers: dict[str, Tensor | None]
    # Unregistered tensors are kept out of __dict__ too, so that `swapped` can reach them.
    _plain_tensors: dict[str, Tensor | None]
    _unsaved_buffers: set[str]
    _pre_hooks: list[HookHandle]
    _post_hooks: list[HookHandle]
    _training: bool

    def __init__(self) -> None:
        self.__dict__.update({table: {} for table in _TABLES})
        self.__dict__.update(_unsaved_buffers=set(), _pre_hooks=[], _post_hooks=[], _training=True)

    if TYPE_CHECKING:
        # Declared as an attribute so that subclasses may override it with any signature.
        forward: Callable[..., Any]
    else:

        def forward(self, *args, **kwargs):
            """Compute the output. Subclasses define it."""
            raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        compiled = self.__dict__.get("_compiled_call")
        return self._run(*args, **kwargs) if compiled is None else compiled(self, *args, **kwargs)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        for handle in tuple(self._pre_hooks):
            if (replaced := handle.hook(self, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        output = self.forward(*args, **kwargs)
        for handle in tuple(self._post_hooks):
            if (replaced := handle.hook(self, args, output)) is not None:
                output = replaced
        return output

    def compile(self, *, cache_size: int = 8, dynamic: bool | None = None) -> None:
        """Make calls of this module go through `wt.compile`, in place.

        >>> layer = wt.nn.ReLU()
        >>> layer.compile()
        >>> layer(wt.tensor([-1.0, 2.0])).tolist()
        [0.0, 2.0]
        """
        self.__dict__["_compiled_call"] = Compiled(Module._run, cache_size, dynamic)

    def _original(self) -> Module:
        """The module that holds the state, which for a compiled one is the one inside."""
        return self

    def __getattr__(self, name: str) -> Any:
        for table in _TABLES:
            if name in (entries := self.__dict__.get(table, ())):
                return swapping.scope.stand_ins.get((id(self), name), entries[name])
        if "_training" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__} has not called Module.__init__()")
        # Raises the usual AttributeError, or the one from inside a property that failed.
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if (slot := (id(self), name)) in swapping.scope.stand_ins:
            swapping.scope.stand_ins[slot] = value
        elif hasattr(getattr(type(self), name, None), "__set__"):
            object.__setattr__(self, name, value)
        elif isinstance(value, Parameter) or name in self.__dict__.get("_parameters", ()):
            self._store("_parameters", name, value, Parameter)
        elif isinstance(value, Module) or name in self.__dict__.get("_modules", ()):
            self._store("_modules", name, value, Module)
        elif name in self.__dict__.get("_buffers", ()):
            self._store("_buffers", name, value, Tensor)
        elif pytorch.is_trainable(value):
            found = f"{name!r} is {pytorch.type_name(value)}, which would be neither trained"
            raise error(TypeError, f"{found} nor saved; use wgtensor.nn, or hide it in a list")
        elif "_training" not in self.__dict__:
            self.__dict__[name] = value
        elif isinstance(value, Tensor) and not hasattr(type(self), name):
            self._store("_plain_tensors", name, value, Tensor)
        else:
            self._plain_tensors.pop(name, None)
            self.__dict__[name] = value

    def __delattr__(self, name: str) -> None:
        if not self._forget(name):
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = [name for table in _TABLES for name in self.__dict__[table]]
        return sorted({*super().__dir__(), *filter(str.isidentifier, names)})

    def _store(self, table: str, name: str, value: object, kind: type) -> None:
        if table not in self.__dict__:
            raise AttributeError(f"call Module.__init__() before assigning {name!r}")
        if value is not None and not isinstance(value, kind):
            found = pytorch.type_name(value)
            raise error(TypeError, f"{name!r} must be a {kind.__name__} or None, not {found}")
        entries = self.__dict__[table]
        if name not in entries:
            self._forget(name)
            self.__dict__.pop(name, None)
        entries[name] = value

    def _forget(self, name: str) -> bool:
        self._unsaved_buffers.discard(name)
        for table in _TABLES:
            if name in self.__dict__[table]:
                del self.__dict__[table][name]
                return True
        return False

    def _register(self, table: str, name: str, value: object, kind: type) -> None:
        if not isinstance(name, str) or not name or "." in name:
            raise error(ValueError, f"a name must be a non-empty string without '.', not {name!r}")
        if hasattr(self, name) and name not in self.__dict__[table]:
            raise error(ValueError, f"the attribute {name!r} already exists")
        self._store(table, name, value, kind)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, or reserve its name with `None`."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. `state_dict` includes it if it is `persistent`."""
        self._register("_buffers", name, tensor, Tensor)
        (self._unsaved_buffers.discard if persistent else self._unsaved_buffers.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        self._register("_modules", name, module, Module)

    def register_forward_pre_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces `args`."""
        return HookHandle(self._pre_hooks, hook)

    def register_forward_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(module, args, output)` after `forward`. It may return another output."""
        return HookHandle(self._post_hooks, hook)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield each direct submodule once, with its name."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """Yield each direct submodule once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and all below it, parents first, with their dotted names."""
        seen = set()
        pending = [(prefix, self)]
        while pending:
            path, module = pending.pop()
            module = module._original()
            if remove_duplicate and id(module) in seen:
                continue
            seen.add(id(module))
            yield path, module
            for name, child in reversed(module._modules.items()):
                if child is not None:
                    pending.append((_join(path, name), child))

    def modules(self) -> Iterator[Module]:
        """Yield this module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def _own_tensors(self, table: str) -> Iterator[tuple[str, Any]]:
        for name, own in self.__dict__[table].items():
            if (tensor := swapping.scope.stand_ins.get((id(self), name), own)) is not None:
                yield name, tensor

    def _named_tensors(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        below = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        seen = set()
        for path, module in below if recurse else [(prefix, self)]:
            for name, tensor in module._own_tensors(table):
                if not remove_duplicate or id(tensor) not in seen:
                    seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted names, a tied one under its first name."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted names."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """Return the submodule with this dotted name; `""` is the module itself."""
        return _pick(self.named_modules(remove_duplicate=False), target, "submodule")

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter with this dotted name."""
        return _pick(self.named_parameters(remove_duplicate=False), target, "parameter")

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer with this dotted name."""
        return _pick(self.named_buffers(remove_duplicate=False), target, "buffer")

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """Return detached views of the parameters and persistent buffers, by dotted name."""
        entries = self._own_state(keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                own = declared_state(child, keep_vars)
                entries |= {f"{name}.{key}": value for key, value in own.items()}
        return {prefix + name: value for name, value in entries.items()}

    def _own_state(self, keep_vars: bool) -> dict[str, Any]:
        entries = {
            name: tensor if keep_vars else tensor.detach()
            for table in ("_parameters", "_buffers")
            for name, tensor in self._own_tensors(table)
            if name not in self._unsaved_buffers
        }
        if type(self).get_extra_state is not Module.get_extra_state:
            entries[EXTRA_STATE] = self.get_extra_state()
        return entries

    def get_extra_state(self) -> Any:
        """A subclass may define this and `set_extra_state`, to add any value to `state_dict`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Restore what `get_extra_state` returned. `load_state_dict` calls it."""
        raise NotImplementedError(f"{type(self).__name__} does not define set_extra_state()")

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values in by name, or with `assign` replace the tensors. A failure changes none."""
        return load_into(self, state_dict, strict, assign)

    def swapped(
        self, tensors: Mapping[str, Tensor], strict: bool = False, tie_weights: bool = True
    ) -> AbstractContextManager[None]:
        """Use `tensors` in place of the named parameters and buffers, in this thread only.

        >>> layer = wt.nn.Linear(2, 1, bias=False)
        >>> with layer.swapped({"weight": wt.tensor([[3.0, 4.0]])}):
        ...     layer(wt.ones(2)).tolist()
        [7.0]
        """
        return swapping.standing_in(swapping.resolve(self, tensors, strict, tie_weights))

    @property
    def training(self) -> bool:
        """Whether the module is in training mode."""
        return bool(self._training)

    @training.setter
    def training(self, mode: bool) -> None:
        self.__dict__["_training"] = mode

    def train(self: M, mode: bool = True) -> M:
        """Set training mode here and in every submodule."""
        if not isinstance(mode, bool):
            raise error(TypeError, f"mode must be a bool, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: M) -> M:
        """Set evaluation mode, which turns dropout off."""
        return self.train(False)

    def apply(self: M, fn: Callable[[Module], object]) -> M:
        """Call `fn` on every submodule, children first, and then on this module."""
        for child in self.children():
            child.apply(fn)
        user_code(fn)(self)
        return self

    def requires_grad_(self: M, requires_grad: bool = True) -> M:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear every parameter's `.grad`."""
        clear_gradients(self.parameters(), set_to_none)

    def to(self: M, *args: Any, **kwargs: Any) -> M:
        """Convert the float parameters, their gradients and the float buffers, given a dtype.

        It takes the arguments of `Tensor.to`. Parameters stay the same objects.

        >>> wt.nn.Linear(2, 1).to(wt.bfloat16).weight.dtype
        wgtensor.bfloat16
        """
        dtype, other = (ops.zeros(0, dtype=x).to(*args, **kwargs).dtype for x in (float32, float16))
        if dtype is not other:  # Each kept its own, so only a device was named.
            return self
        if not dtype.is_inexact:
            raise error(TypeError, f"a module's parameters must stay floats, not {dtype}")
        convert(self, dtype)
        return self

    def cpu(self: M) -> M:
        """Return the module: there is one device."""
        return self

    def cuda(self: M, device: object = None) -> M:
        """Return the module: there is one device."""
        return self

    def float(self: M) -> M:
        """Convert to float32, as `to` does."""
        return self.to(float32)

    def double(self: M) -> M:
        """Convert to float64, as `to` does."""
        return self.to(float64)

    def half(self: M) -> M:
        """Convert to float16, as `to` does."""
        return self.to(float16)

    def bfloat16(self: M) -> M:
        """Convert to bfloat16, as `to` does."""
        return self.to(bfloat16)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows between the parentheses."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        body = "\n".join(lines)
        if self._modules or len(lines) > 1:
            body = f"\n{textwrap.indent(body, '  ')}\n"
        return f"{type(self).__name__}({body})"


_Member = TypeVar("_Member")


def _pick(members: Iterator[tuple[str, _Member]], target: str, kind: str) -> _Member:
    for name, member in members:
        if name == target:
            return member
    raise error(AttributeError, f"there is no {kind} named {target!r}")


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
