"""Launches kernels in which a team of invocations shares each unit of work: see shaders/team.wgsl.

Teams join their results in a fixed tree, so nothing depends on a subgroup's size.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from wgtensor.gpu import device as devices
from wgtensor.kernels.launch import launch
from wgtensor.symbols import smaller

WORKGROUP = 256  # The most that every adapter allows.
NEIGHBOURS = 16  # Interleaved teams leave this many side by side, whose loads fill a cache line.


def power_of_two(count: int) -> int:
    """The least that is not below the count."""
    return 1 << (count - 1).bit_length() if count > 1 else 1


def team_for(steps: int, each: int, most: int) -> int:
    """The smallest team, up to `most`, whose members take at most `each` of the steps."""
    return 1 if most == 1 or steps <= each else smaller(most, power_of_two(-(-steps // each)))


def largest_interleaved(units: int) -> int:
    return WORKGROUP // min(NEIGHBOURS, power_of_two(units))


def launch_teams(
    shader: str,
    units: int,
    team: int,
    variant: dict[str, Hashable],
    arguments: dict[str, Any],
    work: int,
    interleaved: bool = False,
    workgroup: int = 0,
    shuffles: bool = True,
) -> None:
    """`workgroup` counts only for teams of one.

    On AMD's RDNA a shuffle of four words takes more instructions than a barrier's round, so a
    kernel that joins so many turns `shuffles` off.
    """
    variant["cooperates"], variant["interleaved"] = team > 1, interleaved and team > 1
    variant["subgroups"] = (
        shuffles and team > 1 and not interleaved and "subgroup" in devices.get().features
    )
    arguments["units"], arguments["team"] = units, team
    launch(shader, units * team, variant, arguments, work, WORKGROUP if team > 1 else workgroup)
