"""Every row's bad calls: the right error, a message that helps, and nothing lost."""

import pytest

from tests.ops.compare import assert_all_match, noting, tensor32
from tests.ops.rows import method
from tests.ops.selections import over
from tests.ops.table import OPS

# What messages call x[i] and x[i] = v.
SUBSCRIPT_NAMES = {"__getitem__": "index:", "__setitem__": "index_put:"}


def check_refusal(op, bad, spelling):
    arrays = bad.draw(op.dtypes[0])
    tensors = [tensor32(array) for array in arrays]
    with pytest.raises(bad.error) as raised:
        bad.call(spelling, tensors)
    for word in (SUBSCRIPT_NAMES.get(op.name, op.name.strip("_")), *bad.mentions):
        assert word in str(raised.value)
    assert_all_match(tensors, arrays, tolerance=0)


@over([op for op in OPS if op.bad])
def test_bad_calls(op):
    spellings = [op.spellings()[0], *([method(f"{op.name}_")] if op.in_place else [])]
    for bad in op.bad:
        for spelling in spellings:
            with noting(op, bad):
                check_refusal(op, bad, spelling)
    sample = op.samples[0]
    arrays = sample.draw(op.dtypes[0])
    assert_all_match(op.run(sample, [tensor32(a) for a in arrays]), op.expect(sample, arrays))


@over([op for op in OPS if not op.call])
def test_unknown_argument_is_not_ignored(op):
    sample = op.samples[0]
    tensors = [tensor32(array) for array in sample.draw(op.dtypes[0])]
    function = op.spellings()[0]
    with pytest.raises(TypeError, match="unheard_of"):
        sample.call(lambda *args, **kwargs: function(*args, **kwargs, unheard_of=1), tensors)
