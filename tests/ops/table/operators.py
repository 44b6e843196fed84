"""Python's operators. Their kernels are those of the named ops, so two samples each will do."""

import operator

from tests.ops.rows import INTEGERS, NUMBERS, Op, Sample, data, nonzero, positive


def infix(name, left=data, right=data, dtypes=NUMBERS, scalar=2):
    """The operator between tensors, with a scalar on each side, and augmented."""
    function = getattr(operator, f"__{name}__")
    pair = Sample(left(3, 4), right(3, 4))
    samples = [pair, Sample(left(3, 4), scalar), Sample(scalar, right(3, 4))]
    yield Op(f"__{name}__", function, samples, dtypes, call=function)

    if augmented := getattr(operator, f"__i{name}__", None):

        def update(x, y):
            target = x.clone()
            augmented(target, y)
            return target

        dtypes = dtypes[:1] if name == "truediv" else dtypes
        yield Op(f"__i{name}__", function, [pair], dtypes, call=update)


def prefix(name, dtypes=NUMBERS):
    function = getattr(operator, f"__{name}__")
    return Op(f"__{name}__", function, [Sample(data(3, 4))], dtypes, call=function)


OPS = [
    *infix("add"),
    *infix("sub"),
    *infix("mul"),
    *infix("truediv", right=nonzero),
    *infix("floordiv", right=nonzero),
    *infix("mod", right=nonzero),
    *infix("pow", positive, positive),
    *(op for name in ("eq", "ne", "lt", "le", "gt", "ge") for op in infix(name)),
    *(op for name in ("and", "or", "xor") for op in infix(name, dtypes=INTEGERS, scalar=True)),
    *infix("lshift", right=positive, dtypes=("int32",)),
    *infix("rshift", right=positive, dtypes=("int32",)),
    prefix("neg"),
    prefix("pos"),
    prefix("abs"),
    prefix("invert", INTEGERS),
    Op("__matmul__", operator.matmul, [Sample(data(3, 4), data(4, 2))], call=operator.matmul),
]
