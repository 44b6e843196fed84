"""Whole training steps, and what `compile` and `vmap` save on them."""

import functools

import numpy as np

import wgtensor as wt
from benchmarks import libraries
from benchmarks.cases.common import add_rows, against_torch, floats, integers
from benchmarks.harness import WARM_UP_CALLS, Case, Contender, Ratio
from benchmarks.libraries import TINYGRAD

LEARNING_RATE = 0.1


class TwoLayers:
    """A two-layer classifier under SGD. With `edges` each layer passes messages: a GCN."""

    def __init__(self, rows, sizes, edges=0):
        inputs, hidden, classes = sizes
        self.features, self.labels = floats(0, rows, inputs), integers(1, classes, rows)
        self.initial = [
            floats(2, inputs, hidden) / np.float32(inputs**0.5),
            np.zeros(hidden, np.float32),
            floats(3, hidden, classes) / np.float32(hidden**0.5),
            np.zeros(classes, np.float32),
        ]
        self.graph = []
        if edges:
            source, target = integers(4, rows, edges), integers(5, rows, edges)
            degree = 1 + np.bincount(target, minlength=rows)
            weight = (degree[source] * degree[target]) ** -0.5
            self.graph = [source, target, weight[:, None].astype(np.float32)]
        self.expected = self._reference()

    @staticmethod
    def logits(features, parameters, propagate):
        w1, b1, w2, b2 = parameters
        return propagate((propagate(features @ w1) + b1).relu() @ w2) + b2

    def in_torch_api(self, library, transform=lambda step: step):
        features, labels, *graph = map(library.tensor, [self.features, self.labels, *self.graph])
        parameters = [library.tensor(array, requires_grad=True) for array in self.initial]
        optimizer = library.api.optim.SGD(parameters, lr=LEARNING_RATE)

        def propagate(h):
            if not graph:
                return h
            source, target, weight = graph
            return library.api.zeros_like(h).index_add(
                0, target, h.index_select(0, source) * weight
            )

        def step():
            optimizer.zero_grad()
            logits = self.logits(features, parameters, propagate)
            loss = library.api.nn.functional.cross_entropy(logits, labels)
            loss.backward()
            optimizer.step()
            return (loss.detach(),)

        return self._contender(library, transform(step), parameters)

    def in_tinygrad(self, library):
        from tinygrad.nn.optim import SGD

        parameters = [library.tensor(array) for array in self.initial]
        optimizer = SGD(parameters, lr=LEARNING_RATE)

        @library.api.Context(TRAINING=1)
        def step(features, labels, *graph):
            def propagate(h):
                if not graph:
                    return h
                source, target, weight = graph
                messages = h[source] * weight
                index = target[:, None].expand(messages.shape)
                return h.zeros_like().scatter_reduce(0, index, messages, "sum")

            optimizer.zero_grad()
            loss = self.logits(features, parameters, propagate).cross_entropy(labels)
            loss.backward()
            return (loss.realize(*optimizer.schedule_step()),)

        run = library.jit(step, self.features, self.labels, *self.graph)
        return self._contender(library, run, parameters)

    def _contender(self, library, run, parameters):
        def read(outputs):
            # How far the parameters moved, since their values would pass with no training at all.
            loss, *trained = library.read([*outputs, *parameters])
            return [loss, *(now - before for now, before in zip(trained, self.initial))]

        return Contender(run, library.wait, read, self.expected)

    def _reference(self):
        """The last warm-up step's loss and the parameters' movement, in float64."""

        def propagate(h, backward=False):
            if not self.graph:
                return h
            source, target, weight = self.graph
            source, target = (target, source) if backward else (source, target)
            return add_rows(h[source] * weight, target, len(h))

        parameters = [array.astype(np.float64) for array in self.initial]
        w1, b1, w2, b2 = parameters
        wanted = np.eye(len(b2))[self.labels]
        for _ in range(WARM_UP_CALLS):
            hidden = np.maximum(propagate(self.features @ w1) + b1, 0)
            odds = np.exp(propagate(hidden @ w2) + b2)
            chances = odds / odds.sum(1, keepdims=True)
            loss = -np.log((chances * wanted).sum(1)).mean()
            d_logits = (chances - wanted) / len(wanted)
            d_second = propagate(d_logits, backward=True)
            d_hidden = d_second @ w2.T * (hidden > 0)
            w1 -= LEARNING_RATE * self.features.T @ propagate(d_hidden, backward=True)
            b1 -= LEARNING_RATE * d_hidden.sum(0)
            w2 -= LEARNING_RATE * hidden.T @ d_second
            b2 -= LEARNING_RATE * d_logits.sum(0)
        return [loss, *(now - before for now, before in zip(parameters, self.initial))]


def _training(title, model, compiled_at_most, eager_at_most=None):
    contenders = {
        "eager": lambda: model.in_torch_api(libraries.wgtensor),
        "compiled": lambda: model.in_torch_api(libraries.wgtensor, wt.compile),
    }
    for torch in libraries.torches():
        contenders[torch.name] = functools.partial(model.in_torch_api, torch)
    if peer := libraries.tinygrad():
        contenders[peer.name] = lambda: model.in_tinygrad(peer)
    ratios = [
        Ratio("eager", TINYGRAD, eager_at_most),
        Ratio("compiled", TINYGRAD, compiled_at_most),
    ]
    return Case(title, contenders, ratios + against_torch("compiled"))


def gcn_step():
    model = TwoLayers(2_708, (1433, 16, 7), edges=10_556)
    return _training("GCN step, 2,708 nodes, 10,556 edges, 1433-16-7", model, 1 / 15, 1 / 5)


def mlp_step():
    return _training("MLP step, 784-128-10, batch 128", TwoLayers(128, (784, 128, 10)), 1 / 3)


def message_passing():
    nodes, edges, width = 50_000, 400_000, 64
    x, weight, upstream = floats(0, nodes, width), floats(1, edges, 1), floats(2, nodes, width)
    source, target = integers(3, nodes, edges), integers(4, nodes, edges)
    expected = [
        add_rows(x[source] * weight, target, nodes),
        add_rows(upstream[target] * weight, source, nodes),
        (upstream[target] * x[source]).sum(1, np.float64, keepdims=True),
    ]

    def layer(x, weight, source, target, upstream):
        out = wt.segment_sum(x[source] * weight, target, nodes)
        return out.detach(), *wt.autograd.grad(out, [x, weight], upstream)

    def contender(function):
        tensors = [wt.tensor(array, requires_grad=True) for array in (x, weight)]
        tensors += [wt.tensor(array) for array in (source, target, upstream)]
        return libraries.wgtensor.contender(lambda: function(*tensors), expected)

    return Case(
        "segment_sum(x[src] * w, dst) with backward, 50,000 nodes, 400,000 edges, width 64",
        {"eager": lambda: contender(layer), "compiled": lambda: contender(wt.compile(layer))},
        [Ratio("compiled", "eager", 0.6), Ratio("compiled", "eager", 1 / 4, of="memory")],
    )


def per_sample_gradients():
    batch, length, words, width = 256, 8, 500, 16
    arrays = [floats(0, words, width), floats(1, width), integers(2, words, batch, length)]
    arrays.append(floats(3, batch))

    def loss(parameters, tokens, label):
        table, readout = parameters
        return ((table[tokens].mean(0).tanh() * readout).sum() - label) ** 2

    gradient = wt.func.grad(loss)

    def loop(parameters, tokens, labels):
        each = [gradient(parameters, tokens[k], labels[k]) for k in range(batch)]
        return [wt.stack(column) for column in zip(*each)]

    def contender(function):
        table, readout, tokens, labels = map(wt.tensor, arrays)
        return libraries.wgtensor.contender(
            lambda: function((table, readout), tokens, labels), _per_sample_reference(*arrays)
        )

    mapped = wt.vmap(gradient, in_dims=(None, 0, 0))
    return Case(
        "per-sample gradients, batch 256, 8 tokens in a 500x16 embedding",
        {"vmap": lambda: contender(mapped), "loop": lambda: contender(loop)},
        [Ratio("vmap", "loop", 1 / 10)],
    )


def _per_sample_reference(table, readout, tokens, labels):
    hidden = np.tanh(table[tokens].mean(1, np.float64))
    d_output = 2 * (hidden @ readout - labels)[:, None]
    d_pooled = d_output * readout * (1 - hidden**2)
    shares = (tokens[:, :, None] == np.arange(len(table))).mean(1)
    return [shares[:, :, None] * d_pooled[:, None, :], d_output * hidden]


CASES = {
    case.__name__: case for case in (gcn_step, mlp_step, message_passing, per_sample_gradients)
}
