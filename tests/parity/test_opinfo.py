"""PyTorch's own OpInfo samples, for every op that wgtensor has."""

import re

import pytest

import wgtensor as wt
from tests.parity.opinfo import catalog, exclusions, runner, table

ABSENT_FORMS = ["Tensor.as_strided_", "zero_"]  # docs/differences.md lists these.


@pytest.mark.parametrize("name", catalog.OPS)
def test_op_matches_pytorch_and_its_row_in_the_docs(name):
    op = catalog.OPS[name]
    tally = runner.run(op)
    assert not tally.failures, "\n".join([f"{len(tally.failures)} failures", *tally.failures[:10]])
    assert tally.total
    published = table.published_rows().get(name)
    assert table.row(op, tally) == published, f"run `{table.COMMAND} {name}`"


def test_ops_have_pytorchs_function_method_and_in_place_forms():
    forms = {form for op in catalog.OPS.values() for form in catalog.own_forms(op)}
    assert sorted(str(form) for form in forms if not form.find(wt)) == ABSENT_FORMS


def test_docs_list_exactly_these_ops_with_the_right_totals():
    rows = table.published_rows()
    assert list(rows) == list(catalog.OPS), f"run `{table.COMMAND}`"
    assert table.generated_text() == table.render(list(rows.values()))


def test_every_reason_for_an_exclusion_is_documented_and_in_use():
    text = (table.DOCS / "differences.md").read_text(encoding="utf-8")
    reasons = {rule.reason for rule in exclusions.RULES}
    assert reasons <= set(re.findall(r"^#+ (.+)$", text, re.MULTILINE))
    assert reasons == set(table.excluded_by_reason(table.published_rows().values()))


def test_exclusions_name_real_ops():
    known = {"*", *catalog.OPS, *(op.name for op in catalog.OPS.values())}
    assert {name for rule in exclusions.RULES for name in rule.ops.split()} <= known
