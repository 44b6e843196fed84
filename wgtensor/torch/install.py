"""Every change that the import makes to PyTorch, in the order that they need."""

import wrapt

from wgtensor.exporting.guests import GUESTS
from wgtensor.torch import (
    autocast,
    backend,
    backward,
    dispatch,
    fallback,
    geometric,
    libraries,
    optimizers,
    private,
    process_groups,
    sparse,
    storages,
)
from wgtensor.torch.exporting import PyTorchGuest
from wgtensor.torch.first_use import before_first_guard, before_first_tensor


def install() -> None:
    backward.start_engine_without_threads()
    backend.register()
    storages.register()
    dispatch.register()
    fallback.register()
    sparse.register()
    autocast.register()
    libraries.register()
    process_groups.register()
    before_first_guard(backward.stay_on_calling_thread)
    before_first_tensor(
        backward.stay_on_calling_thread,
        storages.replace_methods,
        optimizers.register,
        backend.print_from_host,
    )
    GUESTS.append(PyTorchGuest)
    geometric.register()
    # Dynamo takes seconds to import, and many programs never use it.
    wrapt.register_post_import_hook("wgtensor.torch.compiler:register", private.DYNAMO)
