"""Fuses graphs of ops into plans, for `wt.compile`, `fuse`, optimizers and `wt.export`.

Under `level.py`, primitives only become the pending ops of `graph.py`. When a value is needed,
`plans.py` looks up the plan for those ops. If there is none, `fusion.py` launches their kernels
into a new one. `journal.py` remembers what to put back if the plan cannot run.
"""

from wgtensor.compiler.function import fuse, is_compiling

__all__ = ["fuse", "is_compiling"]
