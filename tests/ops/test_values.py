"""Every row of the op table against its float64 NumPy reference."""

import pytest

import wgtensor as wt
from tests.ops import layouts
from tests.ops.compare import assert_all_match, assert_matches, narrowed, noting, tensor32
from tests.ops.rows import as_tuple
from tests.ops.selections import WITH_OPERANDS, over, share
from tests.ops.table import OPS


def check(op, sample, layout, dtype):
    held = layouts.hold(sample, layout, dtype)
    arrays = [each.base for each in held]
    bases = [tensor32(array) for array in arrays]
    with noting(op, sample, layout, dtype):
        results = op.run(sample, layouts.views(held, bases))
        assert_all_match(results, op.expect(sample, layouts.views(held, arrays)))
        assert_all_match(bases, arrays, tolerance=0)


@pytest.mark.kernel
@over(OPS)
def test_every_sample(op):
    for sample in op.samples:
        check(op, sample, layouts.contiguous, op.dtypes[0])


@pytest.mark.kernel
@over([op for op in WITH_OPERANDS if len(op.dtypes) > 1])
def test_other_dtypes(op):
    for dtype in op.dtypes[1:]:
        for sample in op.samples:
            check(op, sample, layouts.contiguous, dtype)


@over([op for op in OPS if any(x.label == "index" for x in op.samples[0].operands)])
def test_int32_indices(op):
    """The table's indices are int64, as a user's are unless they ask."""
    sample = op.samples[0]
    arrays = sample.draw(op.dtypes[0])
    dtypes = [wt.int32 if each.label == "index" else None for each in sample.operands]
    results = op.run(sample, list(map(tensor32, arrays, dtypes)))
    for result, expected in zip(results, op.expect(sample, arrays), strict=True):
        assert_matches(result.long() if result.dtype is wt.int32 else result, expected)


@over(WITH_OPERANDS)
def test_other_layouts(op):
    for turn, sample in enumerate(op.samples):
        for layout in share(op, layouts.LAYOUTS[1:], 1 if turn else 4, turn):
            check(op, sample, layout, op.dtypes[0])


@over([op for op in OPS if not op.call and (op.home == "both" or op.aliases)])
def test_function_method_and_aliases_agree(op):
    sample = op.samples[0]
    arrays = sample.draw(op.dtypes[0])
    for name in (op.name, *op.aliases):
        for spelling in op.spellings(name):
            results = sample.call(spelling, [tensor32(array) for array in arrays])
            assert_all_match(as_tuple(results), op.expect(sample, arrays))


@over([op for op in OPS if len(op.samples[0].operands) > 1 and op.home == "both"])
def test_numpy_arrays_work_as_later_operands(op):
    sample = op.samples[0]
    arrays = sample.draw(op.dtypes[0])
    results = op.run(sample, [tensor32(arrays[0]), *map(narrowed, arrays[1:])])
    assert_matches(results[0], op.expect(sample, arrays)[0])
