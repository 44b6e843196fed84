"""`wt.compile`, and the hooks through which layers and optimizers show Python state to it.

A call goes from `compiled.py`, which finds a `program.py` whose `guards.py` hold, or makes one by
running the function under `capture.py`. That is a `tracing.py` graph with the function's effects.
`pullback.py` adds the backward graph, `fusion.py` turns each graph into kernels, and `planning.py`
records those once for replay. `watch.py` and `python_state.py` make replays follow the Python state
around the function. `dynamic.py` is the mode that captures nothing. The layers beneath see only
`wgtensor.core.capture.Capture`.
"""

from wgtensor.compiler.eager_fusion import fuse
from wgtensor.compiler.hooks import effect, guard, is_compiling, outside, scalars

__all__ = ["effect", "fuse", "guard", "is_compiling", "outside", "scalars"]
