"""Random programs whose threads share tensors, and whose statements commute.

All numbers are small whole ones, so sums are exact in any order. Every serial order then gives the
same bits, and threads that give others have lost or torn a write.
"""

import random

import wgtensor as wt
from tests.gpu.support import bits, in_threads

ROWS, WIDTH = 12, 4

SETUP = f"""
total = wt.tensor([[0.0] * {WIDTH}] * {ROWS})  # Only ever added to.
alias, column, flipped = total.detach(), total[:, 1], total.T
peak = wt.zeros({ROWS}, dtype=wt.int32)  # Only ever raised.
owned = wt.zeros({ROWS}, {WIDTH})  # Each row is written by one thread.
tracked = wt.zeros({ROWS}, {WIDTH})  # The same, with a history.
source = wt.ones({WIDTH}, requires_grad=True)
weight = wt.ones({ROWS}, {WIDTH}, requires_grad=True)
store, generator = wt.GradientStore(), wt.Generator().manual_seed(0)
trained = wt.nn.Parameter(wt.zeros({WIDTH}))
optimizer = wt.optim.SGD([trained], lr=1.0)
add_to_argument = wt.compile(lambda x, amount: x.add_(amount))
add_to_closure = wt.compile(lambda ids, rows: total.index_add_(0, ids, rows))
add_fused = wt.compiler.fuse(lambda x, amount: x.add_(amount * 2))
write_row = wt.compile(lambda x, ids, row: x.index_copy_(0, ids, row))
backward = wt.compile(lambda ids: weight[ids].sum().backward())
"""
FINISH = """
if tracked.requires_grad:
    (tracked * tracked).sum().backward()
weight_grad, source_grad, stored = weight.grad, source.grad, store.get(weight)
draws = generator.get_state()
"""
RESULTS = ("total", "peak", "owned", "tracked", "trained")
RESULTS += ("weight_grad", "source_grad", "stored", "draws")

# n is a small number, i and j are any rows, ids is two of them, and mine is this thread's row.
STATEMENTS = [
    "total.add_({n})",
    "alias.sub_({n})",
    "column.add_({n})",
    "flipped[2].add_({n})",
    "total[{i}:].add_({n})",
    "total[{i}] += {n}",
    "total.index_add_(0, {ids}, wt.full((2, 4), {n}.0))",
    "total.scatter_add_(0, {ids}[None], wt.full((1, 2), {n}.0))",
    "total.index_put_(({ids}, {ids} % 4), wt.tensor({n}.0), accumulate=True)",
    "column.put_({ids}, wt.ones(2), accumulate=True)",
    "total.add_(wt.randint(0, 5, (4,), generator=generator))",
    "wt.vmap(lambda row: row.add_({n}))(total)",
    "add_to_argument(total, wt.tensor({n}.0))",
    "add_to_argument(column, wt.tensor({n}.0))",
    "add_to_closure({ids}, wt.ones(2, 4))",
    "add_fused(total, wt.tensor({n}.0))",
    "peak.index_reduce_(0, {ids}, wt.tensor([{n}, {j}], wt.int32), 'amax')",
    "peak[{i}:].clamp_min_({n})",
    "owned[{mine}] = {n}",
    "owned[wt.tensor([{mine}]), 1:] = {n}",
    "owned[{mine}].fill_({n})",
    "owned[{mine}, ::2].copy_(wt.tensor([{n}, {j}]))",
    "owned[wt.arange(12) == {mine}] = {n}",
    "owned.index_fill_(0, [{mine}], {n})",
    "owned[{mine}].mul_(-1)",
    "tracked[{mine}] = source * {n}",
    "tracked[{mine}].add_(source)",
    "tracked.index_copy_(0, [{mine}], source[None] + {n})",
    "write_row(tracked, wt.tensor([{mine}]), source[None] * {n})",
    "(weight[{i}:] * {n}).sum().backward()",
    "weight[{ids}].sum().backward()",
    "backward({ids})",
    "store.accumulate(weight, wt.full((12, 4), {n}.0))",
    "optimizer.step(grads=wt.autograd.gradients((trained * {n}).sum()))",
    "copy = total.clone(); seen = copy.tolist(); total[{i}].add_(1); assert copy.tolist() == seen",
]


def generate(seed):
    """A list of statements for each thread. A program uses few kinds, so that they collide."""
    draw = random.Random(seed)
    count, kinds = draw.choice((2, 3, 4)), draw.sample(STATEMENTS, draw.randint(3, 12))

    def statement(thread):
        i, j = draw.randrange(ROWS), draw.randrange(ROWS)
        mine = draw.randrange(thread, ROWS, count)
        values = {"n": draw.randint(1, 5), "i": i, "j": j, "mine": mine}
        return draw.choice(kinds).format(**values, ids=f"wt.tensor([{i}, {j}])")

    return [[statement(thread) for _ in range(draw.randint(15, 40))] for thread in range(count)]


def _results(program, extra, run_all):
    shared = {"wt": wt, **extra}
    exec(SETUP, shared)
    run_all(lambda number: exec("\n".join(program[number]), shared, {}), len(program))
    exec(FINISH, shared)
    return {name: None if shared[name] is None else bits(shared[name]) for name in RESULTS}


def _in_turn(function, count):
    for number in range(count):
        function(number)


def differences(program, extra=()):
    """The names of the results on which threads and a serial run differ."""
    serial, together = (_results(program, dict(extra), run) for run in (_in_turn, in_threads))
    return [name for name in RESULTS if serial[name] != together[name]]


def report(seed):
    """None if the seed's threads give the serial answer; else the program and what differs."""
    program = generate(seed)
    try:
        problem = ", ".join(differences(program))
    except Exception as failure:
        problem = repr(failure)
    if not problem:
        return None
    bodies = [f"# Thread {n}\n" + "\n".join(lines) for n, lines in enumerate(program)]
    return "\n".join([f"Seed {seed} fails in threads: {problem}", SETUP, *bodies, FINISH])
