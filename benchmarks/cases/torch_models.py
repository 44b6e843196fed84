"""The host's time for steps of real models on the PyTorch device, which is what a GPU would leave.

The models are so small that PyTorch's own step on one CPU thread is nearly all overhead too. The
device uses the kernels that it would on a GPU.
"""

import copy
import functools
import importlib.util
import itertools
import time

import numpy as np

from benchmarks import libraries
from benchmarks.cases.common import tuned
from benchmarks.cases.torch_device import device_library
from benchmarks.harness import WARM_UP_CALLS, Case, Contender, Ratio

EAGER, COMPILED = "eager", "torch.compile"
STATIC_CPU = "static cache, CPU"


class Gin:
    """PyG's GIN, 3 layers of 32, under Adam, on batches of 32 graphs that are never seen twice."""

    PACKAGE, TARGETS = "torch_geometric", {EAGER: 4.5, COMPILED: 2.5}
    GRAPHS, WIDTH, CLASSES = 32, 32, 4
    PRACTICE = 100  # Kernels have variants by the sizes' remainders, and each must come up.
    STEPS = units = 4  # In a row, since the first after a pause finds the CPU's caches cold.

    def model(self, torch):
        from torch_geometric.nn import GIN, global_add_pool

        class Classifier(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = GIN(Gin.WIDTH, Gin.WIDTH, 3)
                self.head = torch.nn.Linear(Gin.WIDTH, Gin.CLASSES)

            def forward(self, x, edges, graph):
                return self.head(global_add_pool(self.layers(x, edges), graph, Gin.GRAPHS))

        return Classifier()

    def batch(self, seed):
        random = np.random.default_rng(seed)
        sizes = random.integers(10, 31, self.GRAPHS)
        graph = np.repeat(np.arange(self.GRAPHS), sizes)
        source = random.integers(len(graph), size=2 * len(graph) + seed % 97)
        target = (np.cumsum(sizes) - sizes)[graph[source]] + random.integers(sizes[graph[source]])
        x = random.standard_normal((len(graph), self.WIDTH), np.float32) / 8
        return x, np.stack([source, target]), graph, random.integers(self.CLASSES, size=self.GRAPHS)

    def step_function(self, torch, model, mode):
        optimizer = torch.optim.Adam(model.parameters())
        forward = torch.compile(model) if mode == COMPILED else model

        def step(x, edges, graph, labels):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(forward(x, edges, graph), labels)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step


class Bert:
    """A training step of BERT, 4 layers of 32, under Adam.

    Dropout is on, at a rate that drops nothing, so that the loss can be held to the CPU's.
    """

    PACKAGE, TARGETS = "transformers", {EAGER: 3.5, COMPILED: 1.6}
    WORDS, SHAPE, DROPOUT = 100, (2, 16), 1e-12
    PRACTICE = 3
    STEPS = units = 4  # In a row, since the first after a pause finds the CPU's caches cold.

    def model(self, torch):
        from transformers import BertConfig, BertForSequenceClassification

        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        rates = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), self.DROPOUT)
        config = BertConfig(vocab_size=self.WORDS, num_hidden_layers=4, **sizes, **rates)
        return BertForSequenceClassification(config).train()

    def batch(self, seed):
        random = np.random.default_rng(seed)
        return random.integers(self.WORDS, size=self.SHAPE), random.integers(2, size=self.SHAPE[0])

    def step_function(self, torch, model, mode):
        optimizer = torch.optim.Adam(model.parameters())
        forward = torch.compile(model) if mode == COMPILED else model

        def step(ids, labels):
            optimizer.zero_grad()
            loss = forward(ids, labels=labels).loss
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step


class Llama:
    """A token of `generate`, from a Llama 24 layers deep and 64 wide.

    The compiled model has a static cache. The time of the prompt is shared among the tokens.
    """

    PACKAGE, TARGETS = "transformers", {EAGER: 5, COMPILED: 1.3}
    WORDS, PROMPT = 256, 4
    PRACTICE = 2
    STEPS, units = 1, 24

    def model(self, torch):
        from transformers import LlamaConfig, LlamaForCausalLM

        sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 24}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
        config = LlamaConfig(vocab_size=self.WORDS, eos_token_id=None, **sizes, **heads)
        return LlamaForCausalLM(config).eval()

    def batch(self, seed):
        return (np.random.default_rng(seed).integers(self.WORDS, size=(1, self.PROMPT)),)

    def step_function(self, torch, model, mode):
        options = {"max_new_tokens": self.units, "do_sample": False}
        if mode == COMPILED:
            model.forward = torch.compile(model.forward, dynamic=False)
        if mode in (COMPILED, STATIC_CPU):
            options["cache_implementation"] = "static"
        return functools.partial(model.generate, **options)


def _contender(workload, model, library, mode, expected):
    def uploaded(seed):
        return [library.tensor(array) for array in workload.batch(seed)]

    model = copy.deepcopy(model).to(library.device)
    initial = copy.deepcopy(model.state_dict())
    with library.one_thread(), tuned("hardware"):
        step = workload.step_function(library.api, model, mode)
        for seed in range(workload.PRACTICE):
            step(*uploaded(1_000_000 + seed))
    # Training is chaotic, so the run that is checked starts again, with the plans now at hand.
    if model.training:
        model.load_state_dict(initial)
        step = workload.step_function(library.api, model, mode)
    seeds, ready = itertools.count(), []

    def prepare(calls):
        ready[:] = [uploaded(next(seeds)) for _ in range(calls * workload.STEPS)]

    def run():
        with library.one_thread(), tuned("hardware"):
            started = time.thread_time()
            for _ in range(workload.STEPS):
                output = step(*ready.pop(0))
                library.wait()
            return output, time.thread_time() - started

    def read(both):
        return library.read(both[:1])

    return Contender(run, library.wait, read, expected, prepare, lambda both: both[1])


def _host_time(workload):
    title = workload.__doc__.splitlines()[0].rstrip(".")
    if not importlib.util.find_spec(workload.PACKAGE):
        return Case(title, {}, [])
    device, cpu = device_library(), libraries.torches()[0]
    cpu.api.manual_seed(0)
    build = functools.partial(_contender, workload, workload.model(cpu.api))
    reference = build(cpu, EAGER, None)
    reference.prepare(WARM_UP_CALLS)
    expected = reference.read([reference.run() for _ in range(WARM_UP_CALLS)][-1])
    contenders = {
        mode: functools.partial(build, device, mode, expected) for mode in workload.TARGETS
    }
    contenders[cpu.name] = functools.partial(build, cpu, EAGER, expected)
    ratios = [Ratio(mode, cpu.name, target) for mode, target in workload.TARGETS.items()]
    if isinstance(workload, Llama):
        contenders[STATIC_CPU] = functools.partial(build, cpu, STATIC_CPU, expected)
        ratios.append(Ratio(COMPILED, STATIC_CPU))
    return Case(title, contenders, ratios, ops_per_call=dict.fromkeys(contenders, workload.units))


CASES = {
    f"torch_{workload.__name__.lower()}_host": functools.partial(_host_time, workload())
    for workload in (Gin, Llama, Bert)
}
