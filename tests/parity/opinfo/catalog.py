"""Finds, by name, the entries of PyTorch's op_db that wgtensor has, and the ways to call each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import torch
from torch.testing._internal.common_methods_invocations import op_db

import wgtensor as wt

# OpInfo's name for an op, where wgtensor's differs.
RENAMED = {"_segment_reduce": "segment_reduce", "__rdiv__": "__rtruediv__"}

# These run a few samples of each op, and the others all of them.
OTHER_WIDTHS = ("int64", "float16", "bfloat16", "int16", "int8", "uint8")

# The samples of these functions hold their first two arguments in the opposite order.
SWAPPED = {
    "einsum",
    "nn.functional.embedding",
    "nn.functional.embedding_bag",
    "normal.number_mean",
    "polygamma",
    "special.polygamma",
    "where",
}


@dataclass(frozen=True)
class Form:
    """One spelling of an op, such as `add`, `Tensor.add` or `Tensor.add_`."""

    path: str
    swapped: bool = False
    inplace_argument: bool = False

    def __str__(self):
        return f"{self.path}(inplace=True)" if self.inplace_argument else self.path

    @property
    def is_method(self):
        return self.path.startswith("Tensor.")

    @property
    def in_place(self):
        return self.inplace_argument or (self.path.endswith("_") and not self.path.endswith("__"))

    def find(self, library) -> Callable | None:
        names = self.path.split(".")
        if library is wt:
            names[-1] = RENAMED.get(names[-1], names[-1])
        elif names == ["index_select"]:  # Importing PyG wraps it, and refuses a 0-d input.
            library = torch._C._VariableFunctions
        found = reduce(lambda owner, name: getattr(owner, name, None), names, library)
        if self.is_method and found is not None and not callable(found):
            return lambda x: getattr(x, names[-1])  # a property, such as T
        return found if callable(found) else None

    def call(self, library, args, kwargs):
        if self.swapped:
            args = (args[1], args[0], *args[2:])
        if self.inplace_argument:
            kwargs = {**kwargs, "inplace": True}
        return self.find(library)(*args, **kwargs)


def own_forms(op):
    """The forms that PyTorch has under the op's own name: function, method and in-place."""
    in_place = Form(f"Tensor.{op.name}_")
    if op.variant_test_name == "in_place":
        return [in_place]
    forms = [Form(f"Tensor.{op.name}")]
    if op.name != "normal":  # normal_ takes other arguments, and has an entry of its own
        forms.append(in_place)
    if not op.name.endswith("__"):  # a module has such names too, with another meaning
        forms.insert(0, Form(op.name, swapped=bool(SWAPPED & {op.name, op.full_name})))
    if op.name.startswith("nn.functional.") and op.inplace_variant:
        forms.append(Form(op.name, inplace_argument=True))
    return [form for form in forms if form.find(torch)]


def alias_forms(op):
    paths = [f"{prefix}{alias.name}" for alias in op.aliases for prefix in ("", "Tensor.")]
    return [Form(path, swapped=path in SWAPPED) for path in paths if Form(path).find(torch)]


def forms(op):
    """Every form of the op that both libraries have."""
    return [form for form in own_forms(op) + alias_forms(op) if form.find(wt)]


def distinct_forms(op):
    """The forms, less those that would repeat a call: most methods are the function itself."""
    calls = {}
    for form in forms(op):
        calls.setdefault((form.find(wt), form.swapped, form.inplace_argument), form)
    return list(calls.values())


def sample_dtypes(op):
    """For each of wgtensor's dtypes that PyTorch's op takes, the dtype to ask for samples in."""
    choices = {
        "float32": [torch.float32],
        "int32": [torch.int32, torch.int64],  # one_hot takes only int64
        "bool": [torch.bool],
        **{name: [getattr(torch, name)] for name in OTHER_WIDTHS},
    }
    supported = {
        name: [dtype for dtype in dtypes if op.supports_dtype(dtype, "cpu")]
        for name, dtypes in choices.items()
    }
    return {name: dtypes[0] for name, dtypes in supported.items() if dtypes}


OPS = {
    op.full_name: op
    for op in sorted(op_db, key=lambda op: op.full_name)
    if any(form.find(wt) for form in own_forms(op)) and sample_dtypes(op)
}
