"""A compiled call may write over the state that it replaces, but never over what is still read."""

import pytest

import wgtensor as wt
from tests.compile.scenarios import MODES
from tests.gpu.support import bits, whole_numbers
from wgtensor.cells.base import wrap
from wgtensor.transforms.donation import donated_data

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


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_it_gives_eagers_bits(program, mode):
    for layout in LAYOUTS.values():
        for keeps_a_copy in (False, True):
            expected = outcome(program, layout, keeps_a_copy)
            assert outcome(MODES[mode](program), layout, keeps_a_copy) == expected


@pytest.mark.parametrize("mode", ["eager", *MODES])
def test_a_parameter_that_is_not_all_of_its_buffer(mode):
    data = whole_numbers(4, 6)
    parameter = transposed_in_memory(wt.tensor(data)).requires_grad_()
    parameter.grad = wt.tensor(data.T * 2)
    MODES.get(mode, lambda f: f)(wt.optim.SGD([parameter], lr=1).step)()
    assert parameter.tolist() == (-data.T).tolist()


def test_integers_are_not_offered_since_results_are_cached_on_them():
    floats, ids = wt.tensor([1.0, 2.0]), wt.tensor([1, 2])
    assert donated_data(floats._cell.storage) and not donated_data(ids._cell.storage)
