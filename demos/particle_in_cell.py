"""Simulate a plasma's two-stream instability by the particle-in-cell method, in one dimension.

Two beams of electrons pass through each other until a ripple in their charge traps them.
Two hand-written WGSL kernels deposit the charge and move the particles; tensor ops do the rest.
Time is in units of the inverse plasma frequency, and velocity in units of the beams' speed.
"""

import math

import numpy as np

import common
import wgtensor as wt
from live_view import LiveView

CELLS = 128
TIME_STEP = 0.1
TOP_SPEED = 3.0  # That the pictures show.
# The wavelength that grows fastest for two cold beams, and its rate by linear theory.
LENGTH = 2 * math.pi / math.sqrt(3 / 8)
THEORY_GROWTH_RATE = 1 / math.sqrt(8)
CELL_WIDTH = LENGTH / CELLS

# Positions are in cells. Integer atomics give the same sum in any order, unlike float ones.
deposit = wt.kernel(
    """
    let cell = u32(position[i]);
    let right = i32(round(fract(position[i]) * f32(unit)));
    atomicAdd(&charge[cell % charge_size], unit - right);
    atomicAdd(&charge[(cell + 1u) % charge_size], right);
    """,
    inputs=["position"],
    outputs=["charge"],
    scalars={"unit": int},
    atomic=["charge"],
    name="deposit",
)

push = wt.kernel(
    """
    let cell = u32(position[i]);
    let left = field[cell % field_size];
    let right = field[(cell + 1u) % field_size];
    let speed = velocity[i] - dt * mix(left, right, fract(position[i]));
    let moved = position[i] + dt * speed / cell_width;
    new_velocity[i] = speed;
    new_position[i] = moved - f32(field_size) * floor(moved / f32(field_size));
    """,
    inputs=["position", "velocity", "field"],
    outputs=["new_position", "new_velocity"],
    scalars={"dt": float, "cell_width": float},
    name="push",
)


def two_beams(per_beam):
    """Space both beams evenly, then displace them by one small wave of random phase."""
    even = (wt.arange(per_beam) + 0.5) / per_beam
    rippled = even + 2e-5 * wt.sin(2 * math.pi * (even + wt.rand(())))
    position = wt.cat([rippled, rippled]) % 1.0 * CELLS
    return position, wt.cat([wt.ones(per_beam), -wt.ones(per_beam)])


def density(position):
    """Return the electron density at each grid point. Its mean is 1."""
    # The largest unit of charge whose total still fits in an int32.
    unit = (2**31 - 1) // len(position)
    charge = deposit(position, unit=unit, charge=((CELLS,), wt.int32), threads=len(position))
    return charge.float() * (CELLS / (unit * len(position)))


def electric_field(position):
    """Integrate Gauss's law against a uniform background of ions."""
    net_charge = (1 - density(position)) * CELL_WIDTH
    field = net_charge.cumsum(0) - net_charge / 2
    return field - field.mean()


@wt.compile
def advance(position, velocity):
    field = electric_field(position)
    position, velocity = push(
        position,
        velocity,
        field,
        dt=TIME_STEP,
        cell_width=CELL_WIDTH,
        new_position=position,
        new_velocity=velocity,
    )
    return position, velocity, wt.stack([(field * field).mean(), (velocity * velocity).mean()]) / 2


def growth_rate(field_energy):
    """Fit the field's exponential growth, after its start-up and before it saturates."""
    start, end = np.argmax(field_energy > 1e-5), np.argmax(field_energy > 3e-3)
    if end - start < 10:
        return None
    return np.polyfit(np.arange(start, end) * TIME_STEP, np.log(field_energy[start:end]), 1)[0] / 2


def phase_space(position, velocity, rows=200, columns=256):
    """Count the particles in a grid of position against velocity."""
    row = ((velocity / TOP_SPEED + 1) * (rows / 2)).floor().long()
    column = (position * (columns / CELLS)).long() % columns
    pixel = wt.where((row >= 0) & (row < rows), row * columns + column, -1)
    counts = wt.segment_sum(wt.ones_like(position), pixel, rows * columns)
    return counts.reshape(rows, columns).numpy(), (0, LENGTH, -TOP_SPEED, TOP_SPEED)


def main(argv=None):
    parser = common.new_parser(__doc__, plot="particle_in_cell.png")
    add = parser.add_argument
    add("--particles", type=common.at_least(2), default=200_000, help="default: 200000")
    add("--steps", type=common.at_least(1), default=350, help="default: 350")
    add("--live", action="store_true", help="watch the particles in a window; needs pygfx")
    args = parser.parse_args(argv)

    view = LiveView(args.particles // 2 * 2) if args.live else None
    print(f"Adapter: {wt.adapter_info()}")
    wt.manual_seed(args.seed)
    position, velocity = two_beams(args.particles // 2)
    energies = []
    for _ in common.progress(range(args.steps), unit="step"):
        position, velocity, energy = advance(position, velocity)
        energies.append(energy)
        if view:
            view.show(position * (2 / CELLS) - 1, velocity / TOP_SPEED)
    field_energy, kinetic_energy = wt.stack(energies, 1).numpy().astype(float)
    total = field_energy + kinetic_energy
    print(f"Total energy stayed within {np.abs(total / total[0] - 1).max():.1%} of its start")
    if rate := growth_rate(field_energy):
        print(f"Growth rate {rate:.3f}; linear theory gives {THEORY_GROWTH_RATE:.3f}")

    figure, (picture, curves) = common.new_figure(2)
    counts, extent = phase_space(position, velocity)
    picture.imshow(np.log1p(counts), cmap="magma", origin="lower", extent=extent, aspect="auto")
    time = np.arange(1, args.steps + 1) * TIME_STEP
    picture.set(xlabel="position", ylabel="velocity", title=f"Electrons at time {time[-1]:g}")
    curves.semilogy(time, field_energy, label="field")
    curves.semilogy(time, kinetic_energy, label="kinetic")
    curves.set(xlabel="time", ylabel="energy per electron", title="Energy")
    curves.legend()
    common.save_figure(figure, args.plot)


if __name__ == "__main__":
    common.run(main)
