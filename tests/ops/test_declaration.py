"""What `@op` gives, and the stubs through which editors see it."""

import inspect
import pickle
import pkgutil
import sys
from types import ModuleType

import pytest

import wgtensor as wt
from scripts.stubs import stubs
from wgtensor.errors import error
from wgtensor.ops import declaration


def test_the_stubs_are_current():
    stale = [path.name for path, text in stubs().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `python -m scripts.stubs`"


def test_every_module_of_ops_is_imported():
    found = pkgutil.walk_packages(wt.ops.__path__, "wgtensor.ops.")
    assert [module.name for module in found if module.name not in sys.modules] == []


def test_no_module_shadows_an_export():
    assert [name for name in wt.ops.__all__ if isinstance(getattr(wt, name), ModuleType)] == []


def test_no_written_method_hides_behind_a_declared_one():
    written = [base for base in wt.Tensor.__mro__[:-1] if base.__name__ != "OpMethods"]
    assert [name for base in written for name in vars(base) if name in declaration.METHODS] == []


def test_one_declaration_gives_every_form(monkeypatch):
    monkeypatch.setattr(declaration, "EXPORTS", exports := {})
    monkeypatch.setattr(declaration, "METHODS", methods := {})

    @declaration.op(method=True, in_place=True, operator="sub")
    def less(input, other):
        if other is None:
            raise error(TypeError, "needs a number")
        return wt.sub(input, other)

    assert exports == {"less": less}
    assert methods.keys() == {"less", "less_", "__sub__", "__rsub__", "__isub__"}
    x = wt.tensor([5])
    assert methods["__rsub__"].function(x, 1).tolist() == [-4]
    assert methods["less_"].function(x, 1) is x and x.tolist() == [4]
    with pytest.raises(TypeError, match="^less_: needs a number$"):
        methods["__isub__"].function(x, None)


@pytest.mark.parametrize("function", [wt.relu, wt.scatter, wt.Tensor.relu_, wt.Tensor.view])
def test_each_form_pickles_by_reference(function):
    assert pickle.loads(pickle.dumps(function)) is function


def test_help_shows_the_parameters_of_an_in_place_method():
    assert list(inspect.signature(wt.ones(1).index_fill_).parameters) == ["dim", "index", "value"]
