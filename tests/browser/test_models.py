"""Exported functions give Python's results in the page."""

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.browser.support import assert_matches, exported
from tests.sharing import programs
from tests.sharing.test_export import RECURRENCES, recurrences
from tests.sharing.test_export_contents import FUNCTIONS, TRAIN, Tied
from wgtensor import nn

NODES, EDGES = 50, 300


class GraphAttention(nn.Module):
    def __init__(self, heads=2, width=4):
        super().__init__()
        self.project, self.head = nn.Linear(6, heads * width), nn.Linear(heads * width, 3)
        self.attend = nn.Parameter(wt.randn(2, heads, width))

    def forward(self, x, edges):
        source, target = edges
        h = self.project(x).unflatten(1, self.attend.shape[1:])
        scores = (h[source] * self.attend[0] + h[target] * self.attend[1]).sum(2)
        weights = wt.segment_softmax(F.leaky_relu(scores, 0.2), target, len(x))
        return self.head(
            F.elu(wt.segment_sum(h[source] * weights[..., None], target, len(x))).flatten(1)
        )


def graph():
    return wt.randn(NODES, 6), wt.randint(0, NODES, (2, EDGES))


def test_graph_attention_on_edges_that_the_export_never_saw(page, tmp_path):
    model = GraphAttention()
    run = exported(page, tmp_path, model, *graph())
    for x, edges in (graph(), graph()):
        assert_matches(run(x, edges), model(x, edges))
    padded = wt.cat([edges[:, :100], wt.full((2, EDGES - 100), -1)], 1)
    assert_matches(run(x, padded), model(x, edges[:, :100]))


@pytest.mark.parametrize("shape", [(5000,), (7, 100)], ids=str)
def test_sort(page, tmp_path, shape):
    def sort(x):
        return *x.sort(-1, stable=True), *x.topk(5)

    run, x = exported(page, tmp_path, sort, wt.zeros(shape)), wt.randn(shape).round(decimals=2)
    assert_matches(run(x), sort(x))


@pytest.mark.parametrize(
    "new_optimizer",
    [
        lambda parameters: wt.optim.AdamW(parameters, 0.01),
        lambda parameters: wt.optim.SGD(parameters, 0.1, momentum=0.9, dampening=0.5),
    ],
    ids=["AdamW", "SGD"],
)
def test_ten_training_steps_with_dropout_and_running_statistics(page, tmp_path, new_optimizer):
    model = nn.ModuleDict({"norm": nn.BatchNorm1d(6), "attention": GraphAttention()})
    optimizer = new_optimizer(model.parameters())

    def step(x, edges, labels):
        optimizer.zero_grad()
        logits = model["attention"](F.dropout(model["norm"](x), 0.2), edges)
        loss = F.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return loss

    batches = [(*graph(), wt.randint(0, 3, (NODES,))) for _ in range(10)]
    run = exported(page, tmp_path, step, *batches[0])
    for batch in batches:
        assert_matches(run(*batch), step(*batch))
    state = page.evaluate("async () => [...(await run.state())].map(([k, x]) => [k, [...x]])")
    found, expected = dict(state), model.state_dict()
    found = [np.reshape(found[name], x.shape) for name, x in expected.items()]
    assert_matches(found, list(expected.values()))


def test_state_that_is_written_or_replaced_lasts(page, tmp_path):
    table, pair, weight = wt.zeros(3, 2), (wt.ones(2), wt.zeros(2)), nn.Parameter(wt.ones(2))

    def step(row, x):
        nonlocal pair
        before = table.clone()
        table[row] += x
        pair = pair[1], pair[0] + x
        weight.data = weight.data * 2
        return before, table, pair[0], weight

    run = exported(page, tmp_path, step, wt.tensor([0]), wt.ones(2))
    for row in (2, 0, 2):
        inputs = wt.tensor([row]), wt.randn(2)
        assert_matches(run(*inputs), step(*inputs))


@pytest.mark.parametrize("name", RECURRENCES)
def test_state_may_be_a_view_or_wait_some_calls_for_its_use(page, tmp_path, name):
    step = recurrences()[name]
    run = exported(page, tmp_path, step, wt.ones(3), keep_state=True)
    for x in wt.randn(6, 3):
        assert_matches(run(x), step(x))


def test_each_of_two_like_indices_is_checked(page, tmp_path):
    table, good = wt.randn(5, 3), wt.tensor([0, 4])
    run = exported(page, tmp_path, lambda a, b: table[a] + table[b], good, good)
    assert_matches(run(good, good.flip(0)), table[good] + table[good.flip(0)])
    with pytest.raises(Exception, match="index 5 is out of range"):
        run(good, good + 1)


def test_dtypes_constants_and_odd_results(page, tmp_path):
    fixed = wt.tensor([2, 0, 2, 1, 2])

    def function(big, small, mask, nothing):
        counts = wt.segment_sum(small.int(), fixed, 3) * wt.tensor([[1, 2, 3]]).expand(2, 3)
        return big * 3, small.half().float(), ~mask, mask, counts.t(), wt.ones(2), nothing + 1

    inputs = wt.tensor([2**60, -5]), np.arange(5, dtype=np.int8), wt.arange(3) > 0, wt.zeros(0, 2)
    run = exported(page, tmp_path, function, *inputs)
    assert_matches(run(*inputs), function(inputs[0], wt.tensor(inputs[1]), *inputs[2:]))


def test_convolution_attention_and_a_kernel_of_ones_own(page, tmp_path):
    convolve, norm = nn.Conv2d(2, 8, 3, padding=1), nn.LayerNorm(8)
    double = wt.kernel("atomicAdd(&out[i / 2u], x[i / 2u]);", ["x"], atomic=["out"])

    def function(images):
        tokens = norm(convolve(images).flatten(2).transpose(1, 2)).unsqueeze(1)
        mixed = F.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True)
        return double(mixed.detach(), out=mixed, threads=(2, mixed.numel())).cumsum(2) / 36

    images = wt.randn(2, 2, 6, 6)
    assert_matches(exported(page, tmp_path, function, images)(images), function(images))


def test_a_tensor_past_the_browsers_binding_limit(page, tmp_path):
    def function(x, rows):
        table = (wt.arange(2**25 + 2**20).reshape(-1, 1024) % 1000).float() * x
        return table.cumsum(1)[rows, -1]

    inputs = wt.tensor(0.5), wt.tensor([0, 2**15 + 5])
    expected = [
        (np.arange(1024 * row, 1024 * (row + 1)) % 1000).sum() / 2 for row in (0, 2**15 + 5)
    ]
    assert_matches(exported(page, tmp_path, function, *inputs)(*inputs), np.array(expected))


def test_variables_that_are_replaced_part_from_whatever_shared_their_tensors(page, tmp_path):
    start, weight = wt.ones(2), wt.nn.Parameter(wt.ones(2))
    held, view = {"now": start, "before": start, "none": wt.zeros(0)}, weight.detach()

    def step(x, first=start):
        out = held["before"] * first + weight - view
        held["before"], held["now"] = held["now"], x
        held["none"].add_(1)
        weight.data = weight.data + x
        return out

    run = exported(page, tmp_path, step, wt.zeros(2))
    for x in wt.randn(4, 2):
        assert_matches(run(x), step(x))
    assert "held['now']" in page.evaluate("async () => [...(await run.state()).keys()]")


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_programs_need_nothing_that_was_left_out(page, tmp_path, first):
    functions = [programs.slicing(seed) for seed in range(first, first + 10)]
    table = TRAIN[: programs.SHAPE[0]]
    tables = [wt.tensor(table) for _ in functions]

    def function(x):
        return [each(x, own) for each, own in zip(functions, tables, strict=True)]

    x = np.array(0.75, np.float32)
    found = exported(page, tmp_path, function, x)(x)
    assert_matches(found, [each(x, table) for each in functions])


def test_work_that_was_done_before_the_export(page, tmp_path):
    tables, tied = {name: wt.tensor(TRAIN) for name in FUNCTIONS}, Tied()

    def function(x, ids):
        return *[each(x, tables[name]) for name, (each, _) in FUNCTIONS.items()], tied(ids)[0]

    inputs = wt.rand(4), wt.tensor([3, 8])
    assert_matches(exported(page, tmp_path, function, *inputs)(*inputs), function(*inputs))


def test_state_of_which_a_call_uses_only_parts(page, tmp_path):
    log = wt.tensor(TRAIN)
    log[:3] = 2

    def step(x):
        before = log[2] * log[1]
        log[:2].add_(x)
        log[:2].mul_(0.5)
        return before

    run = exported(page, tmp_path, step, wt.ones(4))
    for x in wt.randn(3, 4):
        assert_matches(run(x), step(x))


def test_complex_views_read_and_write_state(page, tmp_path):
    total = wt.zeros(2, dtype=wt.complex64)

    def step(pairs):
        z = wt.view_as_complex(pairs)
        total.imag.add_(z.real)
        return z.imag, wt.view_as_real(total.conj() + z), total.imag

    pairs = np.float32([[1, 2], [3, 4]])
    run = exported(page, tmp_path, step, pairs)
    for calls in (1, 2):
        imag, sums, kept = (np.array(x, float).ravel().tolist() for x in run(pairs))
        assert (imag, kept) == ([2, 4], [calls, 3 * calls])
        assert sums == [1, 2 - calls, 3, 4 - 3 * calls]


def test_float64_has_numpys_bits_and_complex_numbers_are_interleaved(page, tmp_path):
    weight, total = wt.tensor(np.array([1 / 3 - 2j])), wt.zeros(1, dtype=wt.complex128)

    def step(a, b, z):
        return (a * b + a / b).sqrt(), total.add_(z * weight), z

    a = np.array([1 / 3, 5e-324, 1e200, np.pi, -0.0, 1e-320])
    b, z = np.array([0.7, 3, 1e-100, np.e, 2, 1e-310]), np.complex64([2 + 0.5j])
    run = exported(page, tmp_path, step, a, b, z)
    for calls in (1, 2):
        roots, sums, same = (np.array(x, float) for x in run(a, b, z.view(np.float32)))
        assert roots.tobytes() == np.sqrt(a * b + a / b).tobytes()
        assert sums.view(complex) == calls * z * (1 / 3 - 2j + np.zeros(1))
        assert same.tolist() == [[2, 0.5]]
    with pytest.raises(Exception, match="needs 2 elements, not 1: .* two parts"):
        run(a, b, z.real)
