"""Every case by name. Each is a function that makes its data and returns a `Case`."""

from benchmarks.cases import (
    compiling,
    kernels,
    layers,
    optimizers,
    overhead,
    scatter,
    steps,
    variants,
)

CASES = (
    kernels.CASES
    | layers.CASES
    | variants.CASES
    | scatter.CASES
    | steps.CASES
    | optimizers.CASES
    | compiling.CASES
    | overhead.CASES
)
