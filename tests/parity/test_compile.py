"""PyTorch's objects, and a progress bar, in and around a compiled function."""

import io

import pytest
import torch
from tqdm import tqdm

import wgtensor as wt

pytestmark = pytest.mark.filterwarnings("error:compile")


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_argument_that_is_changed_in_place_gives_its_new_value(dynamic):
    f, x = wt.compile(lambda x: wt.tensor(x.numpy()) * 2, dynamic=dynamic), torch.ones(2)
    assert f(x).tolist() == f(x).tolist() == [2, 2]
    x[1] = 5
    assert f(x).tolist() == [2, 10]


def test_a_replay_says_that_it_keeps_pytorchs_random_numbers():
    f = wt.compile(lambda x: x * torch.rand(()).item())
    f(wt.ones(()))
    with pytest.warns(RuntimeWarning, match="uses torch.rand"):
        f(wt.ones(()))


def test_a_function_that_reads_a_data_loader_runs_eagerly():
    values = [1.0]
    loader = torch.utils.data.DataLoader(values)
    f = wt.compile(lambda: wt.tensor(next(iter(loader)).item()) * 2)
    assert f().item() == 2
    values[0] = 3.0
    with pytest.warns(RuntimeWarning, match="takes items from loader"):
        assert f().item() == 6


def test_a_progress_bar_gives_no_warning_and_hides_no_change():
    parts = [wt.ones(())]
    bar = tqdm(parts, file=io.StringIO())
    f = wt.compile(lambda: sum(tqdm(bar, file=io.StringIO())))
    assert f().item() == f().item() == 1
    parts[0] = wt.zeros(())
    assert f().item() == 0
