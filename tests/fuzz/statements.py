"""Random statements, as source text, about the tensors that are in scope."""

from math import prod

from tests.fuzz.formulas import require
from tests.fuzz.reference import Tensor

SIZES = (1, 2, 2, 3, 3, 4, 4, 4, 5, 8)
INDEX_LENGTHS = (0, 1, 2, 3, 3, 4, 4, 5, 8, 33, 70)  # The last two reach the tree and radix sort.


class Statements:
    """Each public method named in `WEIGHTS` gives one statement, which may yet be rejected."""

    def __init__(self, random, scope, fresh_name):
        self.random, self.scope, self.fresh_name = random, scope, fresh_name
        self.choice, self.below = random.choice, random.randrange

    def chance(self, probability):
        return self.random.random() < probability

    def names(self, wanted):
        return [name for name, x in self.scope.items() if isinstance(x, Tensor) and wanted(x)]

    def pick(self, kinds="ffffi", min_rank=0, wanted=lambda x: True):
        """A tensor's name and the tensor, more often a recent one."""
        kind = self.choice(kinds)
        names = self.names(lambda x: x.kind == kind and len(x.shape) >= min_rank and wanted(x))
        name = self.choice(names[-3:] if self.chance(0.4) else names)
        return name, self.scope[name]

    def pick_with_dim(self, kinds="ffffi"):
        name, x = self.pick(kinds, min_rank=1)
        return name, x, self.below(len(x.shape))

    def data(self, kind, shape, limit=4):
        seed = self.below(1000)
        if kind == "i":
            return f"ints({seed}, {shape}, {limit})"
        return f"{'floats' if kind == 'f' else 'bools'}({seed}, {shape})"

    def operand(self, kind, shape):
        """An expression of this shape: if possible a tensor in scope, or a part of one."""
        exact = self.names(lambda x: (x.kind, x.shape) == (kind, shape))
        if exact and self.chance(0.7):
            return self.choice(exact)
        larger = self.names(lambda x: x.kind == kind and x.places.size >= max(1, prod(shape)))
        if larger and prod(shape) and self.chance(0.6):
            name = self.choice(larger)
            start = self.below(self.scope[name].places.size - prod(shape) + 1)
            return f"{name}.reshape((-1,))[{start}:{start + prod(shape)}].reshape({shape})"
        return f"wt.tensor({self.data(kind, shape)})"

    def index(self, shape, limit):
        """Indices below `limit`: reused, so that caches matter, computed, or from the host."""
        require(limit)

        def fits(x):
            return (x.kind, x.shape) == ("i", shape) and set(x.numpy().flat) <= set(range(limit))

        if (reusable := self.names(fits)) and self.chance(0.8):
            return self.choice(reusable)
        if self.chance(0.5):
            return f"{self.operand('i', shape)}.remainder({limit})"
        return f"wt.tensor({self.data('i', shape, limit)})"

    def index_length(self):
        vectors = self.names(lambda x: x.kind == "i" and len(x.shape) == 1)
        if vectors and self.chance(0.6):
            return self.scope[self.choice(vectors)].shape[0]
        return self.choice(INDEX_LENGTHS)

    def number(self, kind):
        return self.choice((-1.5, 0.25, 0.5, 2.0) if kind == "f" else (0, 1, 1, 2))

    def let(self, expression):
        return f"{self.fresh_name()} = {expression}"

    def call(self, name, op, *args):
        """The op's result, or half of the time its in-place form."""
        listed = ", ".join(map(str, args))
        return f"{name}.{op}_({listed})" if self.chance(0.5) else self.let(f"{name}.{op}({listed})")

    def basic_key(self, shape):
        entries = []
        for size in shape[: self.below(len(shape)) + 1]:
            start = self.below(-size, size) if size else 0
            slices = [":", ":", f"{start}:", f":{start}", "::2", "::-1", "1:", ":-1", "None, :"]
            entries.append(self.choice(slices + [str(start)] * 2 * bool(size)))
        return ", ".join(entries)

    def array_key(self, shape):
        length, first = self.index_length(), self.below(len(shape))
        entries = [self.choice((":", ":", "::-1", "1:")) for _ in shape]
        for dim in {first, self.choice((first, self.below(len(shape))))}:
            wrapped = self.choice(("", "", f".sub({shape[dim]})"))
            entries[dim] = self.index((length,), shape[dim]) + wrapped
        return ", ".join(entries)

    def evaluate(self, expression):
        return eval(expression, dict(self.scope))

    def create(self):
        kind = self.choice("fffiib")
        shape = tuple(self.choice(SIZES) for _ in range(self.choice((0, 1, 1, 2, 2, 2, 3))))
        if kind == "i" and self.chance(0.6):
            shape = (self.choice(INDEX_LENGTHS),)
        return self.let(f"wt.tensor({self.data(kind, shape, self.choice((2, 3, 4)))})")

    def leaf(self):
        shape = tuple(self.choice(SIZES) for _ in range(self.choice((0, 1, 2, 2, 2, 3))))
        return self.let(f"wt.tensor({self.data('f', shape)}, requires_grad=True)")

    def unary(self):
        ops = ("neg", "abs", "sin", "tanh", "exp", "relu", "sigmoid")
        return self.call(self.pick("f")[0], self.choice(ops))

    def binary(self):
        name, x = self.pick()
        shape = tuple(self.choice((size, size, size, 1)) for size in x.shape)[self.below(2) :]
        other = self.number(x.kind) if self.chance(0.25) else self.operand(x.kind, shape)
        if isinstance(other, str) and self.chance(0.15):
            return self.let(f"{name}.maximum({other})")
        return self.call(name, self.choice(("add", "sub", "mul")), other)

    def convert(self):
        name, x = self.pick("fib")
        ops = {"f": ("gt(0.1)",), "i": ("float()", "gt(1)"), "b": ("int()", "logical_not()")}
        return self.let(f"{name}.{self.choice(ops[x.kind])}")

    def mask(self):
        name, x = self.pick()
        mask = self.operand("b", x.shape)
        forms = [
            self.call(name, "masked_fill", mask, self.number(x.kind)),
            self.let(f"wt.where({mask}, {name}, {self.operand(x.kind, x.shape)})"),
        ]
        if x.shape:
            forms += [f"{name}[{mask}] = {self.number(x.kind)}", self.let(f"{name}[{mask}]")]
        return self.choice(forms)

    def along_dim(self):
        name, x, dim = self.pick_with_dim()
        require(x.shape[dim])
        reductions = ("sum", "prod", "amax") + ("mean",) * (x.kind == "f")
        forms = [f"{op}({dim}, keepdim={self.chance(0.5)})" for op in reductions]
        forms += [f"cumsum({dim})", f"cumprod({dim})", f"flip(({dim},))", "sum()"]
        forms += [f"argsort(dim={dim}, stable=True)"] + [f"softmax({dim})"] * (x.kind == "f")
        return self.let(f"{name}.{self.choice(forms)}")

    def matmul(self):
        name, x = self.pick("f", min_rank=1)
        return self.let(f"{name}.matmul({self.operand('f', (x.shape[-1], self.choice(SIZES)))})")

    def join(self):
        name, x, dim = self.pick_with_dim()
        op, other = self.choice(("cat", "stack")), self.operand(x.kind, x.shape)
        return self.let(f"wt.{op}([{name}, {other}], {dim})")

    def view(self):
        name, x = self.pick("ffffiib", min_rank=1)
        rank = len(x.shape)
        forms = [f"[{self.basic_key(x.shape)}]"] * 3
        forms += [".reshape((-1,))", f".reshape({x.shape[::-1]})", f".expand({(2, *x.shape)})"]
        if rank > 1:
            first, second = self.random.sample(range(rank), 2)
            forms += [f".transpose({first}, {second})"] * 3
            forms += [f".diagonal({self.below(-1, 2)}, {first}, {second})"]
        require(rank < 4)
        return self.let(name + self.choice(forms))

    def alias(self):
        return self.let(f"{self.pick()[0]}.{self.choice(('detach', 'clone'))}()")

    def overwrite(self):
        name, x = self.pick()
        if self.chance(0.3):
            return f"{name}.fill_({self.number(x.kind)})"
        return f"{name}.copy_({self.operand(x.kind, x.shape)})"

    def subscript(self):
        name, x = self.pick(min_rank=1)
        target = f"{name}[{self.choice((self.basic_key, self.array_key, self.array_key))(x.shape)}]"
        if self.chance(0.25):
            return self.let(target)
        shape = self.evaluate(target).shape[self.choice((0, 0, 1)) :]
        return (
            f"{target} = {self.number(x.kind) if self.chance(0.2) else self.operand(x.kind, shape)}"
        )

    def _indexed(self, ops, whole_index):
        name, x, dim = self.pick_with_dim()
        length = self.index_length()
        shape = (*x.shape[:dim], length, *x.shape[dim + 1 :])
        args = [dim, self.index(shape if whole_index else (length,), x.shape[dim])]
        op = self.choice(ops)
        if op in ("gather", "index_select"):
            return self.let(f"{name}.{op}({args[0]}, {args[1]})")
        args.append(self.number(x.kind) if op == "index_fill" else self.operand(x.kind, shape))
        if op.endswith("reduce"):
            reduce = self.choice(("prod", "amax", "amin") + ("mean",) * (x.kind == "f"))
            args += [repr(reduce), f"include_self={self.chance(0.5)}"]
        return self.call(name, op, *args)

    def rows(self):
        ops = ("index_select", "index_add", "index_copy", "index_fill", "index_reduce")
        return self._indexed(ops, whole_index=False)

    def elements(self):
        return self._indexed(("gather", "scatter", "scatter_add", "scatter_reduce"), True)

    def put(self):
        name, x = self.pick(min_rank=1)
        length, accumulate = self.index_length(), f"accumulate={self.chance(0.5)}"
        if self.chance(0.5):
            index = self.index((length,), x.places.size)
            return self.call(name, "put", index, self.operand(x.kind, (length,)), accumulate)
        index, values = self.index((length,), x.shape[0]), (length, *x.shape[1:])
        return self.call(name, "index_put", f"({index},)", self.operand(x.kind, values), accumulate)

    def segments(self):
        name, x = self.pick("f", min_rank=1)
        count, op = self.choice(SIZES), self.choice(("sum", "prod", "mean", "max", "softmax"))
        ids = self.index(x.shape[:1], count) + self.choice(("", "", ".sub(1)"))
        fill = ", fill_value=0.0" * (op == "max")
        return self.let(f"wt.segment_{op}({name}, {ids}, {count}{fill})")

    def update(self):
        name, x = self.pick("f", wanted=lambda x: x.requires_grad)
        step = f"{name}.grad.mul(0.25)" if x.grad is not None else self.operand("f", x.shape)
        forms = [f"{name}.sub_({step})"]
        if x.shape:
            forms.append(f"{name}[{self.array_key(x.shape)}] = {self.number('f')}")
        return f"with wt.no_grad(): {self.choice(forms)}"

    def backward(self):
        name, x = self.pick("f", wanted=lambda x: x.requires_grad and not x.cell.is_leaf)
        upstream = f"wt.tensor({self.data('f', x.shape)})"
        return f"{name}.backward({upstream}, retain_graph={self.chance(0.7)})"

    def gradient(self):
        name, _ = self.pick("f", wanted=lambda x: x.grad is not None)
        return self.choice((self.let(f"{name}.grad"), f"{name}.grad = None"))

    def drop(self):
        return f"del {self.pick('fffib')[0]}"

    def look(self):
        return "wt.memory.empty_cache()" if self.chance(0.2) else f"check({self.pick('fffib')[0]})"


PURE = {"create": 1, "unary": 4, "binary": 6, "convert": 2, "mask": 3, "along_dim": 4}
PURE |= {"matmul": 2, "join": 1, "view": 7, "alias": 4, "overwrite": 2, "subscript": 8}
PURE |= {"rows": 7, "elements": 5, "put": 2, "segments": 3}
TRAINING = {"update": 2, "backward": 6, "gradient": 2}
WEIGHTS = PURE | TRAINING | {"leaf": 1, "drop": 5, "look": 2}
