"""Solve the Schrödinger equation of an atom in a harmonic trap, in complex128, on any GPU.

The energy levels come from `linalg.eigh`. A displaced wave packet is then evolved both by FFTs, in
the split-step method, and by `linalg.matrix_exp`. Each result is compared with the exact one. Last,
gradients through the solver find a trap's frequency from a noisy picture of many such atoms.
Planck's reduced constant and the atom's mass are 1.
"""

import math

import common
import wgtensor as wt

LEVELS = 10
DISPLACEMENT = 2.0  # Of the wave packet at the start.
DURATION = 5.0
TRUE_FREQUENCY, FIRST_GUESS = 1.2, 1.0  # Of the trap in the picture.
PICTURE_TIME, PICTURE_STEPS = 1.0, 40
DARK_COUNT = 0.1  # What a pixel counts on average with no atom.
NEWTON_STEPS = 6


class Grid:
    """Points on a ring, spaced so that positions and momenta have the same range."""

    def __init__(self, points):
        self.spacing = math.sqrt(2 * math.pi / points)
        self.x = (wt.arange(points).double() - points / 2) * self.spacing
        momentum = 2 * math.pi * wt.fft.fftfreq(points, self.spacing, dtype=wt.float64)
        self.kinetic = momentum**2 / 2

    def potential(self, frequency):
        return (frequency * self.x) ** 2 / 2

    def hamiltonian(self):
        """The matrix for frequency 1. The kinetic energy is diagonal between two FFTs."""
        identity = wt.eye(len(self.x), dtype=wt.float64)
        return wt.fft.ifft(self.kinetic * wt.fft.fft(identity)).real + wt.diag(self.potential(1))

    def distance(self, wave, other):
        return wt.linalg.vector_norm(wave - other).item() * math.sqrt(self.spacing)


def coherent_state(x, time):
    """The exact wave for frequency 1: the ground state's shape, on a classical orbit."""
    position, momentum = DISPLACEMENT * math.cos(time), -DISPLACEMENT * math.sin(time)
    phase = momentum * (x - position / 2) - time / 2
    return wt.exp(-((x - position) ** 2) / 2 + 1j * phase) / math.pi**0.25


def exact_density(x, frequency, time):
    """In another trap that wave stays a Gaussian, whose width breathes."""
    cosine, sine = math.cos(frequency * time), math.sin(frequency * time)
    width = math.hypot(cosine, sine / frequency)
    return wt.exp(-(((x - DISPLACEMENT * cosine) / width) ** 2)) / (math.sqrt(math.pi) * width)


def density(wave):
    return wave.real**2 + wave.imag**2


@wt.compile
def split_step(wave, half_kick, drift):
    return half_kick * wt.fft.ifft(drift * wt.fft.fft(half_kick * wave))


def evolution(grid, frequency, duration, steps):
    """Yield the wave after each step. The error falls with the square of a step's length."""
    half_kick = wt.exp(-0.5j * duration / steps * grid.potential(frequency))
    drift = wt.exp(-1j * duration / steps * grid.kinetic)
    wave = coherent_state(grid.x, 0)
    for _ in range(steps):
        wave = split_step(wave, half_kick, drift)
        yield wave


def expected_counts(grid, atoms, probability_density):
    return atoms * grid.spacing * probability_density + DARK_COUNT


def fit_frequency(grid, atoms, counts):
    """Maximise the Poisson likelihood by Newton's method. Its curvature gives the uncertainty."""
    frequency = wt.tensor(FIRST_GUESS, wt.float64)
    for _ in common.progress(range(NEWTON_STEPS), unit="fit"):
        frequency = frequency.detach().requires_grad_()
        *_, wave = evolution(grid, frequency, PICTURE_TIME, PICTURE_STEPS)
        means = expected_counts(grid, atoms, density(wave))
        surprise = (means - counts * means.log()).sum()  # The negative log-likelihood.
        (slope,) = wt.autograd.grad(surprise, frequency, create_graph=True)
        (curvature,) = wt.autograd.grad(slope, frequency)
        frequency = frequency - slope / curvature
    return frequency.item(), curvature.rsqrt().item(), means.detach()


def main(argv=None):
    parser = common.new_parser(__doc__, plot="schrodinger.png")
    add = parser.add_argument
    add("--points", type=common.at_least(32), default=128, help="on the grid (default: 128)")
    add("--steps", type=common.at_least(1), default=1000, help="of time (default: 1000)")
    add("--atoms", type=common.at_least(1000), default=100_000, help="default: 100000")
    args = parser.parse_args(argv)

    print(f"Adapter: {wt.adapter_info()}")
    wt.manual_seed(args.seed)
    grid = Grid(args.points)
    hamiltonian = grid.hamiltonian()
    energies, states = wt.linalg.eigh(hamiltonian)
    miss = (energies[:LEVELS] - (wt.arange(LEVELS) + 0.5)).abs().max().item()
    print(f"The lowest {LEVELS} levels differ from n + 1/2 by {miss:.1e}")

    start, exact = coherent_state(grid.x, 0), coherent_state(grid.x, DURATION)
    at_once = wt.linalg.matrix_exp(-1j * DURATION * hamiltonian) @ start
    print(f"matrix_exp differs from the exact wave by {grid.distance(at_once, exact):.1e}")
    steps = evolution(grid, 1, DURATION, args.steps)
    waves = wt.stack(list(common.progress(steps, total=args.steps, unit="step")))
    print(f"The split steps differ from it by {grid.distance(waves[-1], exact):.1e}")
    drift = (density(waves).sum(1) * grid.spacing - 1).abs().max().item()
    print(f"Their total probability differs from 1 by {drift:.1e}")

    truth = exact_density(grid.x, TRUE_FREQUENCY, PICTURE_TIME)
    counts = wt.poisson(expected_counts(grid, args.atoms, truth))
    frequency, uncertainty, fitted = fit_frequency(grid, args.atoms, counts)
    print(f"Fitted frequency {frequency:.4f} +- {uncertainty:.4f}; the trap's is {TRUE_FREQUENCY}")

    figure, (levels, history, picture) = common.new_figure(3)
    x, limits = grid.x.numpy(), {"xlabel": "position", "xlim": (-6, 6)}
    levels.plot(x, grid.potential(1).numpy(), color="gray")
    levels.plot(x, (energies + states / (2 * grid.spacing**0.5))[:, :LEVELS].numpy())
    levels.set(ylabel="energy", ylim=(0, LEVELS + 0.5), title="Eigenstates", **limits)
    extent = x[0] - grid.spacing / 2, x[-1] + grid.spacing / 2, 0, DURATION
    history.imshow(density(waves).numpy(), "magma", origin="lower", extent=extent, aspect="auto")
    history.set(ylabel="time", title="The wave packet's density", **limits)
    picture.plot(x, counts.numpy(), ".", label="counted")
    picture.plot(x, fitted.numpy(), label=f"frequency {frequency:.3f}")
    picture.set(ylabel="atoms per pixel", yscale="log", title="Fitting the trap", **limits)
    picture.legend()
    common.save_figure(figure, args.plot)


if __name__ == "__main__":
    common.run(main)
