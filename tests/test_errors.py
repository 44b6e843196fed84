"""Errors and profiles carry the name that the user called, and never an internal one."""

import ast
import importlib
import inspect
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import wgtensor as wt
from tests.test_docs import PUBLIC_MODULES
from wgtensor import errors, nn, optim
from wgtensor.nn import functional as F

WRAPPER = errors.named(lambda: None).__code__

# These raise nothing through `errors.error` and dispatch nothing, or only run the user's code.
NEED_NO_NAME = """
    is_grad_enabled is_compiling guard scalars effect outside fuse profile
    Tensor.cpu Tensor.cuda Tensor.detach Tensor.dim Tensor.element_size Tensor.is_contiguous
    Tensor.storage_offset Size.numel Generator.initial_seed GradientStore.get GradientStore.items
    GradientStore.remove dtype.to_real dtype.to_complex
"""


def name_of(function):
    is_named = getattr(function, "__code__", None) is WRAPPER
    return inspect.getclosurevars(function).nonlocals["name"] if is_named else None


def public_functions():
    """Each public function and method, and the constructors of tensors, layers and optimizers."""
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                yield name, value
            elif isinstance(value, type):
                members = inspect.getmembers(value, inspect.isroutine)
                for attribute, member in members:
                    member = getattr(member, "__func__", member)
                    if inspect.isfunction(member) and not attribute.startswith("_"):
                        yield f"{name}.{attribute}", member
                if issubclass(value, wt.Tensor | nn.Module | optim.Optimizer) or "LR" in name:
                    inherited = value is not nn.Module and value.__init__ is nn.Module.__init__
                    yield "Module" if inherited else name, value.__init__


def test_every_public_function_gives_its_own_name():
    exempt = {*NEED_NO_NAME.split(), "Function.backward", "Tensor.nelement", "Tensor.to_numpy"}
    wrong = {
        path: name_of(function)
        for path, function in public_functions()
        if name_of(function) != path.rpartition(".")[2]
        and path.replace("Parameter.", "Tensor.") not in exempt
        and not path.endswith((".forward", ".extra_repr"))
        and not inspect.isgeneratorfunction(function)
    }
    assert wrong == {}


def declared_names():
    """What the source's decorators would put at the start of a message."""
    for path in Path(wt.__file__).parent.rglob("*.py"):
        for parent in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for node in ast.iter_child_nodes(parent):
                decorators = [ast.unparse(each) for each in getattr(node, "decorator_list", ())]
                if any(each == "named" or each.startswith("op(") for each in decorators):
                    yield parent.name if node.name == "__init__" else node.name
                if isinstance(node, ast.Call) and node.args:
                    gives_name = ast.unparse(node.func) in ("named_as", "always_named")
                    if gives_name and isinstance(node.args[0], ast.Constant):
                        yield node.args[0].value


def test_no_message_can_start_with_an_internal_name():
    public = {part for path, _ in public_functions() for part in path.split(".")}
    public |= {*wt.__all__, *(name for name in dir(wt.Tensor) if name[0] != "_" or name[1] == "_")}
    found = set(declared_names())
    assert {"gather", "Tensor", "compile"} <= found
    public |= {"from_torch", "to_torch"}  # Importing their module needs PyTorch.
    assert found - public == {None, "index", "save_for_backward"}  # Subscripts, and a `ctx`'s.


def bad_op(*_):
    return wt.ones(2).gather(5, wt.tensor([0]))


def leaf():
    return wt.ones(2, requires_grad=True)


def swept(loss):
    loss.sum().backward()


def hooked():
    x = leaf()
    x.register_hook(bad_op)
    swept(x)


def function(forward=lambda ctx, x: x.clone(), backward=None):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (wt.autograd.Function,), members).apply


class Faulty(nn.Module):
    forward = bad_op


@pytest.mark.parametrize(
    "run",
    [
        hooked,
        lambda: function(forward=bad_op)(leaf()),
        lambda: swept(function(backward=bad_op)(leaf())),
        lambda: swept(wt.compile(function(backward=lambda *_: bad_op().sum(1)))(leaf())),
        lambda: nn.Sequential(Faulty())(leaf()),
        lambda: nn.ReLU().apply(bad_op),
        lambda: wt.func.functional_call(Faulty(), {}),
        lambda: wt.func.vjp(bad_op, leaf()),
        lambda: wt.func.jacfwd(bad_op)(leaf()),
        lambda: wt.func.hessian(bad_op)(leaf()),
        lambda: wt.vmap(wt.compile(bad_op))(leaf()),
        lambda: wt.compiler.fuse(bad_op)(),
        lambda: optim.SGD([leaf()], 0.1).step(bad_op),
        lambda: wt.testing.gradcheck(bad_op, leaf()),
    ],
)
def test_the_users_code_names_its_own_ops(run):
    with pytest.raises(IndexError, match="^gather: "):
        run()
    assert errors.called_op() == "wgtensor"


def augmented():
    x = wt.ones(2)
    x += wt.ones(3)


MISTAKES = [
    ("add", lambda: [1, 2, 3] + wt.ones(2)),
    ("add_", augmented),
    ("div", lambda: wt.ones(2) / wt.ones(3)),
    ("eq", lambda: wt.ones(2) == wt.ones(3)),
    ("len", lambda: len(wt.tensor(1))),
    ("float", lambda: float(wt.ones(2))),
    ("mT", lambda: wt.ones(2).mT),
    ("new_empty", lambda: wt.ones(2).new_empty(-1)),
    ("grad", lambda: setattr(leaf(), "grad", wt.ones(3))),
    ("data", lambda: setattr(leaf(), "data", 1)),
    ("backward", lambda: leaf().backward()),
    ("einsum", lambda: wt.einsum("ij", wt.ones(2))),
    ("Parameter", lambda: nn.Parameter(wt.arange(2))),
    ("Linear", lambda: nn.Linear(-1, 2)),
    ("linear", lambda: nn.Linear(3, 2)(wt.ones(2))),
    ("Embedding", lambda: nn.Embedding(2, 2, padding_idx=5)),
    ("from_pretrained", lambda: nn.Embedding.from_pretrained(wt.ones(2))),
    ("MSELoss", lambda: nn.MSELoss(reduction="most")),
    ("ModuleList", lambda: nn.ModuleList([1])),
    ("append", lambda: nn.ModuleList().append(1)),
    ("cross_entropy", lambda: F.cross_entropy(wt.ones(1, 2), wt.tensor([3]) + 1).item()),
    ("xavier_normal_", lambda: nn.init.xavier_normal_(wt.ones(2))),
    ("AdamW", lambda: optim.AdamW([leaf()], lr=-1)),
    ("StepLR", lambda: optim.lr_scheduler.StepLR(None, 1)),
    ("vmap", lambda: wt.vmap(wt.exp)(wt.tensor(1.0))),
    ("hessian", lambda: wt.func.hessian(wt.sum)(wt.arange(2))),
    ("vjp", lambda: wt.func.vjp(wt.exp, wt.ones(2))[1](wt.ones(3))),
    ("compile", lambda: wt.compile(wt.neg, cache_size=0)),
    ("double", lambda: wt.kernel("out[i] = 2.0;", name="double")()),
    ("set_limits", lambda: wt.memory.set_limits(cached_bytes=-1)),
    ("save", lambda: wt.save({}, 1)),
    ("nan_to_num", lambda: wt.ones(2).nan_to_num(posinf=wt.ones(2))),
    # Python raises these, and no check of ours.
    ("dropout", lambda: F.dropout(wt.ones(2), None)),
    ("pad", lambda: F.pad(wt.ones(2), 1)),
    ("index_add_", lambda: wt.ones(2).index_add_(0)),
    ("clip_grad_norm_", lambda: nn.utils.clip_grad_norm_(leaf(), "1")),
    ("isclose", lambda: wt.vmap(wt.isclose)(wt.ones(2), wt.ones(2), rtol="1")),
]


@pytest.mark.parametrize(("name", "mistake"), MISTAKES, ids=[name for name, _ in MISTAKES])
def test_an_error_starts_with_the_name_that_was_called(name, mistake):
    with pytest.raises((TypeError, ValueError, IndexError, RuntimeError), match=f"^{name}: "):
        mistake()


def test_pythons_own_message_for_a_wrong_argument_has_no_internal_name():
    calls = {"Embedding": nn.Embedding, "ReLU": nn.ReLU, "view": wt.ones(1).view}
    for name, call in (calls | {"append": nn.ModuleList().append}).items():
        with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword"):
            call(unheard_of=1)


def test_the_users_own_error_keeps_its_message():
    with pytest.raises(TypeError, match="^unsupported operand"):
        wt.vmap(lambda x: x.ndim + None)(wt.ones(2))


def test_a_name_belongs_to_its_thread():
    with ThreadPoolExecutor(1) as pool:
        both = errors.named_as("outer")(lambda: (pool.submit(errors.called_op), errors.called_op()))
        other, own = errors.named_as("outermost")(lambda: [both()[0].result(), both()[1]])()
    assert (other, own) == ("wgtensor", "outermost")


def test_a_profile_labels_dispatches_with_what_was_called():
    x, weight = wt.ones(3), nn.Parameter(wt.ones(3))
    optimizer, fused = optim.Adam([weight]), wt.compiler.fuse(lambda x: x * x + x)
    with wt.profile() as profile:
        x.add_(1)
        F.gelu(weight).sum().backward()
        optimizer.step()
        fused(x)
        wt.func.jacrev(wt.sin)(x)
    names = list(dict.fromkeys(event.name for event in profile.events))
    assert names == ["add_", "gelu", "sum", "backward", "step", "fuse", "sin", "jacrev"]


def test_warnings_point_at_the_users_line():
    x = wt.ones(2)
    with pytest.warns() as caught:
        F.mse_loss(wt.ones(2, 1), x)
        optim.SGD([{"params": [leaf()], "momentun": 0.9}], 0.1)
        wt.compile(F.l1_loss)(wt.ones(2, 1), x)
    assert [warning.filename for warning in caught] == [__file__] * 3
