"""Grids of workgroups, which `shaders/entry.wgsl` numbers row by row."""

MAX_WORKGROUPS = 65535  # In one dimension.


def grid_of(workgroups: int) -> tuple[int, int]:
    rows = -(-workgroups // MAX_WORKGROUPS)
    return -(-workgroups // rows), rows
