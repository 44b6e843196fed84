"""Random programs that change Python state between and inside the calls of compiled functions.

They also branch on data, write through views and change their sizes. Each runs with `wt.compile`
and without. The two must agree on every result and on all the state, and neither may warn.
"""

import random
import textwrap
import warnings

import numpy as np

import wgtensor as wt

SETUP = """
import dataclasses, itertools, random, types
from wgtensor import nn

def t(seed, size=3):
    return wt.tensor([(seed * 7 + 3 * n) % 11 / 4 - 1 for n in range(size)])

@dataclasses.dataclass
class Batch:
    x: wt.Tensor
    weight: float = 1.0

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.drop = nn.Linear(3, 3), nn.Dropout(0.5)
        self.register_buffer("total", t(0))
        self.beta, self.scales, self.calls = 1.0, [1.0], 0

    def penalty(self):
        return self.layer.weight.sum(0) * self.beta

    def forward(self, x):
        return self.drop(self.layer(x)) * self.scales[-1]

def counter():
    held = t(9)
    def get():
        return held
    def put(new):
        nonlocal held
        held = new
    return get, put

wt.manual_seed(0)
net, sim, (get, put) = Net(), types.SimpleNamespace(x=t(1), dt=0.5, pair=(t(2), t(3))), counter()
optimizer = wt.optim.Adam(net.parameters(), lr=0.01, eps=0.1)
schedule = wt.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
generator, store, handles = wt.Generator().manual_seed(1), wt.GradientStore(), []
outer, rate, parts, table, log = t(4), 2.0, [t(5)], {"a": t(6), "n": 1}, []
state, batch, rows = {"h": t(7), "items": [t(8)]}, Batch(t(3)), wt.zeros(3, 3) + 1
window, ticks, chance = rows[:, 1], itertools.count(), random.Random(0)
"""
WATCHED = """[
    outer, get(), sim.x, *sim.pair, *parts, table["a"], *log, state["h"], *state["items"], batch.x,
    rate, rows, net.total, *net.parameters(), *[p.grad for p in net.parameters()], len(store),
    net.training, net.calls, net.beta, batch.weight, optimizer.param_groups[0]["lr"], wt.rand(1),
    wt.rand(1, generator=generator),
]"""

# A function has the arguments `x`, `state`, `batch` and `k`, and works on `y`. n is a small number.
READS = [
    *["outer", "get()", "sim.x", "sim.pair[1]", "sum(parts)", "table['a']", "net.total"],
    *["state['h']", "state['items'][-1]", "batch.x * batch.weight", "k", "len(x)", "x.sum(0)"],
    *["net(y)", "net.penalty()", "net.calls", "wt.rand(3)", "wt.rand(3, generator=generator)"],
    *["optimizer.param_groups[0]['lr']", "schedule.get_last_lr()[0]", "len(store)", "rows[1]"],
    *["rate", "sim.dt", "table['n']", "next(ticks)", "chance.random()", "y.sum().item()"],
    *["(outer if y.sum() > 0.01 else -outer)", "x[x > 0.01].sum()", "len(y[y > 0.01])"],
    *["rows[(y > 0.01).long()].sum(0)", "wt.ones(k + len(log), 3).cumsum(0).mean(0)", "window[0]"],
]
# What may come both inside a function, where `y` is its value, and between calls.
CHANGES = [
    *["outer = y.detach() + {n}", "outer.add_({n})", "put(y.detach() * 0.5)", "sim.x = y.detach()"],
    *["sim.x = sim.x * 0.5", "sim.pair = sim.pair[1], y.detach() * 1", "sim.x.mul_(-1)"],
    *["parts.append(y.detach() * 0.1)", "parts[0] = y.detach() - {n}", "del parts[1:]"],
    *["table['a'] = table['a'] + 1", "log.append(y.detach() + 1)", "rows[{n} % 3] = y.detach()"],
    *["state['h'] = state['h'] * 0.5 + y.detach()", "state['items'][:] = [y.detach() * 2]"],
    *["state['h'].sub_(1)", "batch.x = batch.x.flip(0)", "batch.weight = {n} / 2"],
    *["net.total = net.total + 1", "net.total.add_(y.detach())", "net.beta = {n}"],
    *["net.scales.append({n})", "net.calls += 1", "net.train()", "net.eval()"],
    "net.layer.bias.data = net.layer.bias.data * 0.5",
    "handles.append(net.layer.register_forward_hook(lambda _, args, out: out * {n}))",
    "handles.append(net.layer.bias.register_hook(lambda g: g * {n}))",
    "handles and handles.pop().remove()",
    *["optimizer.param_groups[0]['lr'] = {n} / 100", "schedule.step()", "optimizer.zero_grad()"],
    *["net(y.detach()).sum().backward()", "optimizer.step()", "optimizer.step(grads=store)"],
    "store = wt.autograd.gradients(net(y.detach()).sum())",
    "store.accumulate(net.layer.bias, y.detach())",
    *["wt.manual_seed({n})", "generator.manual_seed({n})"],
    *["rate = {n}", "sim.dt += 1", "table['n'] = {n}", "window.mul_(0.5)", "window[1:] = {n}"],
    *["rows.T[{n} % 3].add_(y.detach())", "rows[1:] = rows[:-1] * 0.5", "rows[rows > 1.01] = -1"],
    "rows.index_add_(0, wt.tensor([{n} % 3] * {n}), y.detach().expand({n}, 3) * 0.1)",
    "outer.max() > 1.01 and outer.mul_(0.25)",
]
ONLY_INSIDE = [
    "x[-1:].T.sub_(1)",
    "x.mul_(0.5)",
    "x.contiguous().add_(1)",
    "optimizer.param_groups[0]['lr'] = k / 50",
]
ONLY_BETWEEN = [
    *["state = {{'h': t({n}), 'items': [t(1), t({n})]}}", "batch = Batch(t({n}))"],
    "net.layer.bias = nn.Parameter(t({n}))",
    "optimizer.load_state_dict(optimizer.state_dict())",
    "net.load_state_dict({{name: x * 0.5 for name, x in net.state_dict().items()}})",
]
ARGUMENTS = ["rows", "rows", "rows", "rows.T", "rows[1:]", "wt.ones({n}, 3)", "wt.rand({n} + 3, 3)"]
RESULTS = ["y", "y.detach()", "(y, outer)", "Batch(y + 1)", "{'row': x[0], 'y': y}", "state"]


def generate(seed):
    """A program draws on few kinds of statement, so that its reads meet its changes."""
    draw = random.Random(seed)
    reads = draw.sample(READS, 10)
    changes = draw.sample(CHANGES, draw.randint(3, 12))

    def filled(choices):
        return draw.choice(choices).format(n=draw.randint(1, 4))

    def function(name):
        lines = ["global outer, rate, store", "y = x[0] * 1"]
        for _ in range(draw.randint(1, 6)):
            is_read = draw.random() < 0.6
            inside = changes * 3 + ONLY_INSIDE
            lines.append(f"y = (y + {draw.choice(reads)}) * 0.5" if is_read else filled(inside))
        body = textwrap.indent("\n".join([*lines, f"return {draw.choice(RESULTS)}"]), "    ")
        return f"@compile\ndef {name}(x, state, batch, k):\n{body}"

    names = ["f", "g"][: draw.randint(1, 2)]
    statements, arguments = [*map(function, names), "y = t(2)"], draw.sample(ARGUMENTS, 2)
    for _ in range(draw.randint(6, 20)):
        if draw.random() < 0.35:
            statements.append(filled(changes * 2 + ONLY_BETWEEN))
        else:
            call = f"{draw.choice(names)}({filled(arguments)}, state, batch, {draw.choice('112')})"
            statements.append(f"check({call})")
    return statements


def _on_host(value):
    if isinstance(value, wt.Tensor):
        return [value.requires_grad, *value.shape, *value.numpy().ravel()]
    if isinstance(value, (list, tuple)):
        return [len(value), *[each for item in value for each in _on_host(item)]]
    if isinstance(value, dict) or hasattr(value, "__dict__"):
        return _on_host(list((value if isinstance(value, dict) else vars(value)).values()))
    return [-1 if value is None else value]


def _observe(statements, compile):
    """The result and all the state after each call, and after a backward pass from the result."""
    seen = []

    def check(result):
        seen.append(np.array(_on_host([result, eval(WATCHED, scope)]), float))
        if isinstance(result, wt.Tensor) and result.requires_grad:
            seen.append(np.array(_on_host([*wt.autograd.gradients(result.sum()).items()]), float))

    scope = {"wt": wt, "compile": compile, "check": check}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        exec("\n".join([SETUP, *statements]), scope)
    return seen


def failure_of(statements, compile=wt.compile):
    """How the compiled run departs from the eager one, or None."""
    expected = _observe(statements, lambda function: function)
    try:
        observed = _observe(statements, compile)
    except Exception as problem:
        return f"it raises {problem!r}"
    for check, (found, right) in enumerate(zip(observed, expected, strict=True)):
        if found.shape != right.shape or not np.allclose(found, right, rtol=1e-4, atol=1e-4):
            return f"it differs at check {check}"
    return None


def report(seed):
    """None if the seed's program is right; else a short program, and what went wrong."""
    statements = generate(seed)
    failure = failure_of(statements)
    if failure is None:
        return None
    lines = "\n".join(statements).split("\n")
    for position in reversed(range(len(lines))):
        shorter = lines[:position] + lines[position + 1 :]
        try:
            found = failure_of(shorter)
        except (NameError, SyntaxError):
            continue
        if found is not None and found[:9] == failure[:9]:
            lines, failure = shorter, found
    return f"Seed {seed} fails: {failure}. After SETUP in {__name__}:\n\n" + "\n".join(lines)
