"""The ops of PyTorch Geometric's compiled extensions, pyg-lib and torch_scatter.

An installed extension keeps its CPU kernels, and gains ours for the device. An op of pyg-lib's that
is absent is defined here. Each works where its graph lies, so that forked workers can call it.
"""

import wrapt


def register() -> None:
    """Nothing happens until the program imports one of these modules."""
    for module, hook in {
        "pyg_lib": "extensions:register_pyg_lib",
        "torch_scatter": "extensions:register_torch_scatter",
        "torch_geometric.typing": "features:register",
        "torch_geometric.nn": "typed_layers:register",
        "torch_geometric.loader": "loaders:register",
    }.items():
        wrapt.register_post_import_hook(f"{__name__}.{hook}", module)
