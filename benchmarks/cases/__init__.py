"""Every case by name. Each is a function that makes its data and returns a `Case`."""

from benchmarks.cases import compiling, kernels, overhead, scatter, steps

CASES = kernels.CASES | scatter.CASES | steps.CASES | compiling.CASES | overhead.CASES
