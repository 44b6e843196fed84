"""What `compile` costs and saves where sizes change, and on its first call."""

import dataclasses
import functools
import itertools
import json
import os
import subprocess
import sys
import time

import numpy as np

import wgtensor as wt
from benchmarks import first_calls, libraries
from benchmarks.cases.common import add_rows, floats, integers
from benchmarks.harness import WARM_UP_CALLS, Case, Contender, Ratio


class GraphBatches:
    """A 3-layer GIN of width 64 under Adam, on batches of 32 graphs that are never seen twice."""

    GRAPHS, WIDTH, LAYERS, CLASSES, RATE = 32, 64, 3, 4, 1e-3
    WARM_UP_STEPS = 60  # Kernels have variants by the sizes' remainders, and each must come up.

    def __init__(self):
        shapes = [(self.WIDTH, self.WIDTH)] * 2 * self.LAYERS + [(self.WIDTH, self.CLASSES)]
        self.initial = []
        for seed, shape in enumerate(shapes):
            self.initial += [floats(seed, *shape) / 16, np.zeros(shape[1], np.float32)]

    def batch(self, seed):
        random = np.random.default_rng(seed)
        sizes = random.integers(10, 31, self.GRAPHS)
        graph = np.repeat(np.arange(self.GRAPHS, dtype=np.int32), sizes)
        source = random.integers(len(graph), size=2 * len(graph) + seed % 7)
        target = (np.cumsum(sizes) - sizes)[graph[source]] + random.integers(sizes[graph[source]])
        labels = integers(seed, self.CLASSES, self.GRAPHS)
        edges = [each.astype(np.int32) for each in (source, target)]
        return [floats(seed, len(graph), self.WIDTH), *edges, graph, labels]

    def step_function(self, library):
        api = library.api
        parameters = [library.tensor(array, requires_grad=True) for array in self.initial]
        optimizer = api.optim.Adam(parameters, lr=self.RATE)
        linears = list(zip(parameters[::2], parameters[1::2]))

        def step(h, source, target, graph, labels):
            optimizer.zero_grad()
            for number, (weight, bias) in enumerate(linears[:-1]):
                if number % 2 == 0:
                    h = h.index_add(0, target, h.index_select(0, source))
                h = (h @ weight + bias).relu()
            pooled = h.new_zeros(self.GRAPHS, self.WIDTH).index_add(0, graph, h)
            loss = api.nn.functional.cross_entropy(pooled @ linears[-1][0] + linears[-1][1], labels)
            loss.backward()
            optimizer.step()
            return (loss.detach(),)

        return step

    def contender(self, library, transform=lambda step: step):
        def uploaded(seed):
            return [library.tensor(array) for array in self.batch(seed)]

        practice = transform(self.step_function(library))
        for seed in range(self.WARM_UP_STEPS):
            practice(*uploaded(1_000_000 + seed))
        step, seeds, ready = transform(self.step_function(library)), itertools.count(), []

        def prepare(calls):
            ready[:] = [uploaded(next(seeds)) for _ in range(calls)]

        return library.contender(lambda: step(*ready.pop(0)), self.expected, prepare=prepare)

    @functools.cached_property
    def expected(self):
        """The last warm-up call's loss in float64, which depends on the updates before it."""
        parameters = [array.astype(np.float64) for array in self.initial]
        means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
        for count in range(1, WARM_UP_CALLS + 1):
            loss, gradients = self._loss_and_gradients(parameters, *self.batch(count - 1))
            for value, mean, square, g in zip(parameters, means, squares, gradients):
                mean += 0.1 * (g - mean)
                square += 0.001 * (g * g - square)
                scale = np.sqrt(square / (1 - 0.999**count)) + 1e-8
                value -= self.RATE * mean / (1 - 0.9**count) / scale
        return [np.array(loss)]

    def _loss_and_gradients(self, parameters, h, source, target, graph, labels):
        *hidden, (head, head_bias) = zip(parameters[::2], parameters[1::2])
        saved = []
        for number, (weight, bias) in enumerate(hidden):
            before = h if number % 2 else h + add_rows(h[source], target, len(h))
            h = np.maximum(before @ weight + bias, 0)
            saved.append((number, weight, before, h))
        pooled, wanted = add_rows(h, graph, self.GRAPHS), np.eye(self.CLASSES)[labels]
        logits = pooled @ head + head_bias
        log_chances = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
        g = (np.exp(log_chances) - wanted) / self.GRAPHS
        gradients, g = [pooled.T @ g, g.sum(0)], (g @ head.T)[graph]
        for number, weight, before, after in reversed(saved):
            g = g * (after > 0)
            gradients, g = [before.T @ g, g.sum(0), *gradients], g @ weight.T
            g = g if number % 2 else g + add_rows(g[target], source, len(g))
        return -(log_chances * wanted).sum(1).mean(), gradients


def gin_step():
    model = GraphBatches()
    contenders = {
        "eager": lambda: model.contender(libraries.wgtensor),
        "compiled": lambda: model.contender(libraries.wgtensor, wt.compile),
    }
    ratios = [Ratio("compiled", "eager", 1), Ratio("compiled", None, 0, of="pipelines")]
    return Case("GIN step, 3 layers of width 64, 32 graphs of ever new sizes", contenders, ratios)


def gin_host():
    """What a GPU would leave: the calling thread's CPU time, with the submit and the wait."""
    model = GraphBatches()

    def contender(library, transform=lambda step: step):
        with library.one_thread():
            whole = model.contender(library, transform)

        def run():
            with library.one_thread():
                started = time.thread_time()
                output = whole.run()
                whole.wait()
                return output, time.thread_time() - started

        timed = {"read": lambda both: whole.read(both[0]), "own_seconds": lambda both: both[1]}
        return dataclasses.replace(whole, run=run, **timed)

    contenders = {
        "eager": lambda: contender(libraries.wgtensor),
        "compiled": lambda: contender(libraries.wgtensor, wt.compile),
    }
    ratios = [Ratio(mode, libraries.TORCH_CPU, 2.5) for mode in contenders]
    for torch in libraries.torches()[:1]:
        contenders[torch.name] = lambda torch=torch: contender(torch)
    return Case("that step's CPU time in the calling thread", contenders, ratios)


def changing_messages():
    width = 64

    def arrays(seed):
        nodes, edges = 50_000 - 37 * seed, 400_000 - 301 * seed
        values = [floats(0, nodes, width), floats(1, edges, 1), floats(2, nodes, width)]
        return [*values, integers(3, nodes, edges), integers(4, nodes, edges)]

    x, weight, upstream, source, target = arrays(WARM_UP_CALLS - 1)
    expected = [
        add_rows(x[source] * weight, target, len(x)),
        add_rows(upstream[target] * weight, source, len(x)),
        (upstream[target] * x[source]).sum(1, np.float64, keepdims=True),
    ]

    def layer(x, weight, upstream, source, target):
        out = wt.segment_sum(x[source] * weight, target, len(x))
        return out.detach(), *wt.autograd.grad(out, [x, weight], upstream)

    def contender(function):
        seeds, ready = itertools.count(), []

        def uploaded():
            given = enumerate(arrays(next(seeds) % 100))
            return [wt.tensor(array, requires_grad=place < 2) for place, array in given]

        def prepare(calls):
            ready[:] = [uploaded() for _ in range(calls)]

        return libraries.wgtensor.contender(
            lambda: function(*ready.pop(0)), expected, prepare=prepare
        )

    return Case(
        "the message passing above, with other sizes and a new graph in each call",
        {"eager": lambda: contender(layer), "compiled": lambda: contender(wt.compile(layer))},
        [Ratio("compiled", "eager"), Ratio("compiled", "eager", 1 / 4, of="memory")],
    )


def _first_call(name, title, expected):
    environment = os.environ | {"MESA_SHADER_CACHE_DISABLE": "true", "PYTHONDONTWRITEBYTECODE": ""}

    def contender(mode):
        command = [sys.executable, "-m", first_calls.__name__, name, mode]
        return Contender(
            run=lambda: json.loads(subprocess.check_output(command, env=environment)),
            wait=lambda: None,
            read=lambda report: [np.array(report["result"])],
            expected=[expected],
            own_seconds=lambda report: report["seconds"],
        )

    modes = ("eager", "compiled")
    contenders = {mode: functools.partial(contender, mode) for mode in modes}
    return Case(title, contenders, [Ratio("compiled", "eager", 2)])


def first_sines():
    expected = functools.reduce(lambda x, _: np.sin(x), range(25), first_calls.ANGLES.astype(float))
    return _first_call("sines", "the first call of 25 chained sines, shader cache off", expected)


def first_decoding_step():
    # The demo's tests hold this model to PyTorch. Here the modes need only agree with one another.
    step, arguments = first_calls.decoding_step()
    title = "the first decoding step of a model shaped like distilgpt2, shader cache off"
    return _first_call("decoding_step", title, step(*arguments).numpy())


CASES = {
    case.__name__: case
    for case in (gin_step, gin_host, changing_messages, first_sines, first_decoding_step)
}
