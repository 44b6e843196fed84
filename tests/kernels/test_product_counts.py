"""What products and convolutions cost on a GPU, in dispatches, workgroups and memory."""

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import assert_equal, counted, in_new_process, whole_numbers
from tests.ops.table import windows
from wgtensor.kernels import teams


@in_new_process(WGTENSOR_TUNING="hardware", WGTENSOR_BASELINE="1")
def test_on_a_small_gpu():
    a_matrix_times_a_vector_fills_it_in_one_dispatch()
    a_convolution_and_its_gradients_copy_nothing()


def a_matrix_times_a_vector_fills_it_in_one_dispatch():
    launch, workgroups = teams.launch, []

    def note(shader, threads, variant, arguments, work, workgroup):
        workgroups.append(threads // workgroup)
        launch(shader, threads, variant, arguments, work, workgroup)

    teams.launch = note
    x, matrix, bias = whole_numbers(896), whole_numbers(896, 896), whole_numbers(896, seed=1)
    tensors = [wt.tensor(each) for each in (x, matrix, bias)]
    for product in (lambda x, w: x @ w.T, lambda x, w: x @ w, lambda x, w: w @ x):
        workgroups.clear()
        with counted() as cost:
            found = wt.compile(lambda x, w, b, f=product: (f(-x, w) + b).relu())(*tensors)
        assert cost.dispatches == 1 and workgroups[0] >= 128, (cost.dispatches, workgroups)
        assert_equal(found, (product(-x, matrix) + bias).clip(0))


def a_convolution_and_its_gradients_copy_nothing():
    x, weight = whole_numbers(2, 8, 8, 8), whole_numbers(16, 8, 3, 3)
    leaves = [wt.tensor(each, requires_grad=True) for each in (x, weight)]
    g = wt.tensor(whole_numbers(2, 16, 8, 8))
    with counted() as forward:
        out = F.conv2d(*leaves, padding=1)
    with counted() as backward:
        wt.autograd.grad(out, leaves, g)
    assert (forward.dispatches, backward.dispatches) == (1, 2)
    assert forward.peak_bytes == 4 * out.numel()
    assert_equal(out, windows.convolution(x, weight, padding=1))
