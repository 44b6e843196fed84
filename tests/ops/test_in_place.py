"""The in-place form of every row that has one."""

from dataclasses import replace

import numpy as np
import pytest

import wgtensor as wt
from tests.ops import layouts
from tests.ops.compare import (
    GRADIENT_TOLERANCE,
    assert_all_match,
    assert_matches,
    noting,
    tensor32,
)
from tests.ops.derivatives import leaves, numeric_vjp, only_floating, signed_uneven, vjp
from tests.ops.rows import method
from tests.ops.selections import IN_PLACE, differentiable_samples, over

WRITABLE_LAYOUTS = [layout for layout in layouts.LAYOUTS if layout is not layouts.expanded]


def write(op, sample, operands):
    return sample.call(method(f"{op.name}_"), operands)


def expected_base(op, sample, held, arrays):
    """The first operand's base after the write."""
    base = arrays[0].copy()
    held[0].view(base)[...] = op.expect(sample, layouts.views(held, arrays))[0]
    return base


def fits(op, sample, dtype):
    """Whether the first operand has the result's shape, and a dtype that can hold it."""
    arrays = sample.draw(dtype)
    result = op.expect(sample, arrays)[0]
    return result.shape == arrays[0].shape and np.can_cast(
        result.dtype, arrays[0].dtype, "same_kind"
    )


def check_write(op, sample, layout, dtype):
    held = layouts.hold(sample, layout, dtype)
    arrays = [each.base for each in held]
    bases = [tensor32(array) for array in arrays]
    operands = layouts.views(held, bases)
    with noting(op, sample, layout, dtype):
        assert write(op, sample, operands) is operands[0]
        assert_all_match(bases, [expected_base(op, sample, held, arrays), *arrays[1:]])


@over(IN_PLACE)
def test_write_shows_in_the_base(op):
    for layout in WRITABLE_LAYOUTS:
        check_write(op, op.samples[0], layout, op.dtypes[0])
    for sample in op.samples[1:]:
        if fits(op, sample, op.dtypes[0]):
            check_write(op, sample, layouts.contiguous, op.dtypes[0])


@over(IN_PLACE)
def test_target_that_was_copied_from_a_view(op):
    """The copy may keep the view's buffer and strides, and may be their only holder."""
    sample = op.samples[0]
    for layout in layouts.LAYOUTS:
        held = layouts.hold(sample, layout, op.dtypes[0])
        arrays = layouts.views(held, [each.base for each in held])
        target, *rest = map(tensor32, arrays)
        target.copy_(held[0].view(tensor32(held[0].base)))
        with noting(op, sample, layout):
            write(op, sample, [target, *rest])
            assert_matches(target, op.expect(sample, arrays)[0].astype(arrays[0].dtype))


@over([op for op in IN_PLACE if op.aliases])
def test_aliases(op):
    for alias in op.aliases:
        check_write(replace(op, name=alias), op.samples[0], layouts.contiguous, op.dtypes[0])


@over([op for op in IN_PLACE if "int32" in op.dtypes])
def test_integer_target_takes_the_result_or_is_left_alone(op):
    sample = op.samples[0]
    if fits(op, sample, "int32"):
        check_write(op, sample, layouts.contiguous, "int32")
        return
    arrays = sample.draw("int32")
    tensors = [tensor32(array) for array in arrays]
    with pytest.raises(TypeError, match=op.name):
        write(op, sample, tensors)
    assert_all_match(tensors, arrays)


@over([op for op in IN_PLACE if op.samples[0] in differentiable_samples(op)])
def test_gradient_through_a_write_to_a_view(op):
    sample = op.samples[0]
    held = layouts.hold(sample, layouts.offset)
    arrays = [each.base for each in held]
    upstream = signed_uneven(arrays[:1])
    bases = leaves(arrays)
    target = bases[0].clone()
    write(op, sample, layouts.views(held, [target, *bases[1:]]))
    gradients = vjp([target], only_floating(bases), [tensor32(upstream[0])])
    expected = numeric_vjp(
        lambda arrays: [expected_base(op, sample, held, arrays)], arrays, upstream
    )
    assert_all_match(gradients, expected, GRADIENT_TOLERANCE)


@over(IN_PLACE)
def test_expanded_view_refuses_the_write(op):
    sample = op.samples[0]
    held = layouts.hold(sample, layouts.expanded, op.dtypes[0])
    bases = [tensor32(each.base) for each in held]
    with pytest.raises((RuntimeError, ValueError), match="expand"):
        write(op, sample, layouts.views(held, bases))
    assert_matches(bases[0], held[0].base, tolerance=0)


@over([op for op in IN_PLACE if op.dtypes[0] == "float32"])
def test_leaf_takes_the_write_only_under_no_grad(op):
    sample = op.samples[0]
    arrays = sample.draw()
    tensors = leaves(arrays)
    with pytest.raises(RuntimeError, match="leaf"):
        write(op, sample, tensors)
    assert_matches(tensors[0], arrays[0], tolerance=0)
    with wt.no_grad():
        write(op, sample, tensors)
    assert_matches(tensors[0], op.expect(sample, arrays)[0].astype(float))
    assert tensors[0].requires_grad
    assert tensors[0].is_leaf
