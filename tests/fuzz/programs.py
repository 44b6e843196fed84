"""Random programs: lists of Python statements that run alike on wgtensor and on the reference."""

import itertools
import random
import textwrap

import numpy as np
from numpy.random import default_rng

from tests.fuzz import reference
from tests.fuzz.formulas import Rejected, require
from tests.fuzz.statements import PURE, TRAINING, WEIGHTS, Statements

# How the reference, NumPy under it, or a draw from no candidates turns a statement down.
REFUSALS = (Rejected, ValueError, IndexError, NameError, AttributeError)
ATTEMPTS = 30


def floats(seed, shape):
    return np.asarray(default_rng(seed).uniform(-1.5, 1.5, shape), "f")


def ints(seed, shape, limit):
    return np.asarray(default_rng(seed).integers(0, limit, shape))


def bools(seed, shape):
    return np.asarray(floats(seed, shape) > 0)


def run(statements, module, check=lambda x: None):
    """Run the statements with `module` as `wt`, and return their variables."""
    scope = {"wt": module, "check": check, "floats": floats, "ints": ints, "bools": bools}
    exec("\n".join(statements), scope)
    return scope


class _Author:
    """Writes a program while it runs it on the reference, so it knows each shape and value."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.statements = []
        self.scope = run([], reference)
        self.functions = {}  # By name: each parameter's kind and shape.

    def writer(self, scope):
        return Statements(self.random, scope, lambda: f"v{next(self.numbers)}")

    def draw(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def add(self, kind):
        is_simple = kind in WEIGHTS
        for _ in range(ATTEMPTS if is_simple else 4):
            try:
                new = (
                    [getattr(self.writer(self.scope), kind)()]
                    if is_simple
                    else getattr(self, kind)()
                )
                if not is_simple:  # Drafting a function runs its effects.
                    self.scope = run(self.statements, reference)
                exec("\n".join(new), self.scope)
            except REFUSALS:
                if not is_simple or kind == "backward":  # These can fail halfway.
                    self.scope = run(self.statements, reference)
            else:
                self.statements += new
                return

    def body(self, scope, weights):
        """The lines of a function, whose parameters `scope` holds, and the name of its result."""
        lines, before = [], set(scope)
        for _ in range(self.random.randrange(2, 12)):
            try:
                kind = self.draw(weights)
                line = (
                    self.nested(scope) if kind == "nested" else getattr(self.writer(scope), kind)()
                )
                with reference.restricted():
                    exec(line, scope)
                lines.append(line)
            except REFUSALS:
                continue
        made = [name for name in scope if name not in before and name[0] == "v"]
        return lines, self.random.choice(made[-2:])

    def define(self, examples, outer, weights, result):
        """A function of tensors like `examples`, which may also use the tensors of `outer`."""
        name, parameters = f"f{next(self.numbers)}", [f"p{next(self.numbers)}" for _ in examples]
        lines, last = self.body(
            run([], reference) | outer | dict(zip(parameters, examples)), weights
        )
        text = textwrap.indent("\n".join([*lines, f"return {result.format(last)}"]), "    ")
        return name, f"def {name}({', '.join(parameters)}):\n{text}"

    def nested(self, scope):
        """The definition and the call of a function under vmap, func.grad or both."""
        writer = self.writer(scope)
        transform = writer.choice(("vmap", "vmap", "vmap", "grad", "vmap of grad"))
        wanted = lambda x: "grad" not in transform or not x.requires_grad  # noqa: E731
        first, x = writer.pick("f", min_rank="vmap" in transform, wanted=wanted)
        names = [first] + [writer.pick("ffib", wanted=wanted)[0] for _ in range(writer.below(3))]
        dims = [None] * len(names)
        if "vmap" in transform:
            dims[0] = writer.below(len(x.shape))
            require(0 < x.shape[dims[0]] <= 8)
            for n, name in enumerate(names[1:], 1):
                matches = [
                    d for d, size in enumerate(scope[name].shape) if size == x.shape[dims[0]]
                ]
                dims[n] = writer.choice([*matches, *matches, None])
        examples = [
            (scope[name] if dim is None else scope[name][(slice(None),) * dim + (0,)]).clone()
            for name, dim in zip(names, dims)
        ]
        for example, dim in zip(examples, dims):
            example.read_only = dim is None or "grad" in transform
        result = "{}.float().sin().sum()" if "grad" in transform else "{}.clone()"
        function, text = self.define(examples, {}, PURE | {"nested": 3}, result)
        if "grad" in transform:
            function = f"wt.func.grad({function})"
        if "vmap" in transform:
            function = (
                f"wt.vmap({function}, in_dims={tuple(dims)}, out_dims={writer.choice((0, -1))})"
            )
        return text + "\n" + writer.let(f"{function}({', '.join(names)})")

    def transformed(self):
        return [self.nested(self.scope)]

    def compiled(self):
        writer = self.writer(self.scope)
        names = [writer.pick("fffib")[0] for _ in range(writer.below(1, 4))]
        examples = [self.scope[name] for name in names]
        tensors = writer.names(lambda x: True)
        outer = {name: self.scope[name] for name in self.random.sample(tensors, writer.below(3))}
        weights, result = PURE | {"nested": 3}, "{}.clone()"  # A compiled result is never a view.
        if writer.chance(0.4):  # Nor does it keep a history that the function has swept.
            weights, result = weights | TRAINING, "{}.detach().clone()"
        name, text = self.define(examples, outer, weights, result)
        self.functions[name] = [(x.kind, x.shape) for x in examples]
        return [f"@wt.compile\n{text}", writer.let(f"{name}({', '.join(names)})")]

    def recall(self):
        writer = self.writer(self.scope)
        name = writer.choice([name for name in self.functions if name in self.scope])
        arguments = ", ".join(writer.operand(*parameter) for parameter in self.functions[name])
        return [writer.let(f"{name}({arguments})")]


def generate(seed):
    """The program of a seed. It ends by checking every tensor that is left, and its gradient."""
    author = _Author(seed)
    for kind in ("leaf", "create", "create", "leaf", "create"):
        author.add(kind)
    weights = WEIGHTS | {"transformed": 5, "compiled": 4, "recall": 12}
    for _ in range(author.random.randrange(10, 40)):
        author.add(author.draw(weights))
    author.add("backward")
    return author.statements + [
        f"check({name})" for name in author.writer(author.scope).names(bool)
    ]
