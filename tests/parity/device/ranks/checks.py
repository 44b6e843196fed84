"""The list of checks. Both ranks call each of them in turn, with their rank."""

from tests.parity.device.ranks import accelerated, checkpoints, collectives, training

CHECKS = [
    function
    for module in (collectives, training, accelerated, checkpoints)
    for name, function in vars(module).items()
    if name.startswith("check_")
]
