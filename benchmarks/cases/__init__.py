"""Every case by name. Each is a function that makes its data and returns a `Case`."""

from benchmarks.cases import (
    browser,
    compiling,
    decoding,
    decompositions,
    doubles,
    fourier,
    graphs,
    kernels,
    layers,
    optimizers,
    overhead,
    products,
    scatter,
    solvers,
    steps,
    torch_device,
    torch_models,
    variants,
)

CASES = (
    kernels.CASES
    | layers.CASES
    | products.CASES
    | fourier.CASES
    | solvers.CASES
    | decompositions.CASES
    | variants.CASES
    | doubles.CASES
    | scatter.CASES
    | graphs.CASES
    | steps.CASES
    | optimizers.CASES
    | compiling.CASES
    | overhead.CASES
    | torch_device.CASES
    | decoding.CASES
    | torch_models.CASES
    | browser.CASES
)
