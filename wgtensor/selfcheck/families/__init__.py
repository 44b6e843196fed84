"""The families of cases, and the settings under which each is run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from wgtensor.selfcheck.case import Case
from wgtensor.selfcheck.families import (
    along_axes,
    complex_numbers,
    decompositions,
    doubles,
    dtypes,
    elementwise,
    fourier,
    graphs,
    indexing,
    large,
    layers,
    programs,
    solvers,
    special,
)

FAMILIES: dict[str, Callable[[], Iterator[Case]]] = {
    "copies": elementwise.copies,
    "arithmetic": elementwise.arithmetic,
    "math": elementwise.math_library,
    "reduce": along_axes.reductions,
    "scan": along_axes.scans,
    "softmax": along_axes.softmax,
    "matmul": along_axes.matmul,
    "solvers": solvers.direct_solvers,
    "sort": along_axes.sorting,
    "layers": layers.fused,
    "convolution": layers.convolutions,
    "graphs": graphs.searches_and_samplers,
    "gather": indexing.gathers,
    "scatter": indexing.scatters,
    "dtypes": dtypes.widths,
    "complex": complex_numbers.functions,
    "float64": doubles.arithmetic,
    "doubles": doubles.kernels,
    "fft": fourier.transforms,
    "decompositions": decompositions.orthogonal,
    "random": programs.random_draws,
    "special": special.functions_and_samplers,
    "gradients": programs.gradients,
    "compile": programs.compiled,
    "kernel": programs.user_kernels,
    "large": large.long_grids,
    "windows": large.binding_windows,
}
SPEED = "speed"  # Run like a family, but it only measures.


class Setting(NamedTuple):
    """Environment variables, which are read when a device opens, and what to run under them."""

    title: str
    variables: dict[str, str]
    families: tuple[str, ...]


SETTINGS = (
    Setting("As configured", {}, (*[name for name in FAMILIES if name != "windows"], SPEED)),
    Setting(
        "With a GPU's variants, no optional feature, split dispatches and poisoned buffers",
        {
            "WGTENSOR_TUNING": "hardware",
            "WGTENSOR_BASELINE": "1",
            "WGTENSOR_BATCH_WORK": str(2**21),
            "WGTENSOR_POISON": "1",
        },
        (
            "reduce",
            "scan",
            "softmax",
            "matmul",
            "solvers",
            "sort",
            "layers",
            "convolution",
            "graphs",
            "decompositions",
            "scatter",
            "dtypes",
            "float64",
            "doubles",
            "fft",
        ),
    ),
    Setting(
        "With a low binding limit",
        {"WGTENSOR_MAX_BINDING": str(large.LOW_BINDING_LIMIT)},
        ("windows",),
    ),
)
