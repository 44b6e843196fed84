"""A compiled call may write over the state that it replaces, but never over what is still read."""

import pytest

import wgtensor as wt
from tests.compile.scenarios import MODES
from tests.gpu.support import bits, counted, whole_numbers
from wgtensor.cells.base import wrap

SIZE = 31  # Odd, so that kernels have a ragged end.


def one_kernel_reads_what_another_writes(a, b, ids):
    total = (a * 2)[:, 0] + 1
    a.add_(1)
    return total


def a_kernel_reads_its_target_transposed(a, b, ids):
    a.copy_(a.T + b)


def a_kernel_gathers_from_its_target(a, b, ids):
    a.copy_(a[ids.repeat(SIZE)[:SIZE]] + 1)


def the_old_value_is_a_result(a, b, ids):
    old = a.clone()
    a.add_(1)
    return old


def two_tensors_swap(a, b, ids):
    first, second = b * 2, a.view(-1) * 3
    a.copy_(first)
    b.copy_(second.view(SIZE, SIZE))


def a_kernel_also_gives_a_mask(a, b, ids):
    shared = a + b[0]
    mask = shared > 0
    a.copy_(shared * 2)
    return mask


def the_old_value_is_not_read(a, b, ids):
    a.copy_(wt.arange(SIZE * SIZE).view(SIZE, SIZE) + a[3, 3].cumsum(0))


def rows_are_written_to_an_argument_that_is_kept(a, b, ids):
    return a.index_fill(0, ids, 7)


def rows_are_read_before_they_are_written(a, b, ids):
    before = a[ids] * 2
    a.index_add_(0, ids, a[ids + 1])
    return before


def the_whole_is_read_before_rows_are_written(a, b, ids):
    scaled = a * 2
    view = a[3].clone()
    a.index_add_(0, ids, b[:2])
    return scaled + view


def a_view_is_kept_as_rows_are_written(a, b, ids):
    product = a @ b
    row = product[3].clone()
    return product.index_add_(0, ids, b[:2]) + row


def rows_of_a_repeated_row_are_written(a, b, ids):
    return (a @ b)[0].expand(SIZE, SIZE).index_fill(0, ids, 7)


def an_index_is_written_between_two_scatters(a, b, ids):
    row = a[0].clone().requires_grad_()
    values, order = row.sort()
    (before,) = wt.autograd.grad(values, row, b[0])
    order[1:9] = 9
    return before + wt.zeros(SIZE).scatter_add(0, order, b[1])


def an_operand_is_written_while_its_product_waits(a, b, ids):
    own = a @ b
    product = own @ b
    own = own.index_fill(0, ids, 7)
    return (product + 1).sum(0) + own.sum(0)


def a_constant_has_rows_written(a, b, ids):
    return wt.tensor([[1.0] * SIZE] * SIZE).index_add(0, ids, a[:2])


def rows_are_shifted_within_one_tensor(a, b, ids):
    for row in range(3):
        a[row + 1] = a[row]


def a_read_comes_between_two_writes(a, b, ids):
    a[0] = b[1]
    first = a[0].sum().item()
    a.mul_(2)
    return a[0] + first


def a_tape_still_needs_the_old_value(a, b, ids):
    weight = b[0].clone().requires_grad_()
    loss = ((a * 2) * weight).sum()
    a.add_(1)
    a.sum().item()
    return wt.autograd.grad(loss, weight)[0]


def an_index_is_sorted_and_then_written(a, b, ids):
    before = wt.segment_sum(a[:2], ids, 8)
    ids[0] = 7 - ids[0]
    return before + wt.segment_sum(b[:2], ids, 8)


PROGRAMS = [
    each for name, each in list(globals().items()) if getattr(each, "__module__", "") == __name__
]


def transposed_in_memory(x):
    """As a gradient can be, though it is no view."""
    return wrap(x.T._value())


LAYOUTS = {"whole": lambda x: x, "transposed": transposed_in_memory}


def outcome(function, layout, keeps_a_copy):
    a, b = (layout(wt.tensor(whole_numbers(SIZE, SIZE, seed=seed))) for seed in (0, 1))
    ids, found = wt.tensor([3, 5]), []
    for _ in range(3):
        copy = a.clone() if keeps_a_copy else None
        result = function(a, b, ids)
        found += [bits(x) for x in (a, b, copy, result) if x is not None]
        del result
    return found


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_gives_eagers_bits(program):
    for layout in LAYOUTS.values():
        for keeps_a_copy in (False, True):
            expected = outcome(program, layout, keeps_a_copy)
            assert outcome(wt.compile(program), layout, keeps_a_copy) == expected


@pytest.mark.parametrize("mode", MODES)
def test_a_parameter_that_is_not_all_of_its_buffer(mode):
    data = whole_numbers(4, 6)
    parameter = transposed_in_memory(wt.tensor(data)).requires_grad_()
    parameter.grad = wt.tensor(data.T * 2)
    MODES[mode](wt.optim.SGD([parameter], lr=1).step)()
    assert parameter.tolist() == (-data.T).tolist()


def test_a_long_index_is_written_in_place_and_sorted_anew():
    ids, x = wt.tensor([0] * 4000, dtype=wt.int32), wt.ones(4000)
    move = wt.compile(lambda place: ids.__setitem__(place, 1))
    for count in (1, 2):
        with counted() as cost:
            move(count)
        assert cost.peak_bytes < 4000
        assert wt.segment_sum(x, ids, 2).tolist() == [4000 - count, count]


def test_an_elementwise_write_needs_no_second_buffer_unless_the_old_value_is_kept():
    w, slope = wt.tensor([1.0] * 10_000), wt.tensor([2.0] * 10_000)
    step = wt.compile(lambda: w.sub_(slope * 0.5))
    with counted() as cost:
        step()
    before = w.clone()
    step()
    assert cost.peak_bytes == 0 and (before[0].item(), w[0].item()) == (0, -1)
