"""`torch.Generator("webgpu")`."""

import copy
import pickle

import pytest
import torch
from torch.nn import functional as F
from torch.utils.data import DataLoader, random_split

import wgtensor as wt
from tests.parity.device.comparison import DEVICE


def seeded(seed=7):
    return torch.Generator(DEVICE).manual_seed(seed)


def drawn(generator):
    """On the device, and on the CPU."""
    return [torch.rand(3, generator=generator, device=each).tolist() for each in (DEVICE, "cpu")]


def filling(name, *args):
    return lambda x, **given: getattr(x.clone(), name)(*args, **given)


DRAWS = {
    "rand": lambda x, **given: torch.rand(32, device=DEVICE, **given),
    "randn": lambda x, **given: torch.randn(32, device=DEVICE, **given),
    "randint": lambda x, **given: torch.randint(9, (32,), device=DEVICE, **given),
    "randperm": lambda x, **given: torch.randperm(32, device=DEVICE, **given),
    "rand_like": torch.rand_like,
    "randn_like": torch.randn_like,
    "randint_like": lambda x, **given: torch.randint_like(x, 9, **given),
    "bernoulli": torch.bernoulli,
    "poisson": torch.poisson,
    "binomial": lambda x, **given: torch.binomial(x * 8, x, **given),
    "multinomial": lambda x, **given: torch.multinomial(x, 16, **given),
    "normal": lambda x, **given: torch.normal(x, x, **given),
    "gamma": torch._standard_gamma,
    "dirichlet": torch._sample_dirichlet,
    "rrelu": lambda x, **given: torch.rrelu(-x, training=True, **given),
    "out=": lambda x, **given: torch.rand(32, out=torch.empty_like(x), **given),
    "trunc_normal_": lambda x, **given: torch.nn.init.trunc_normal_(x.clone(), **given),
    **{name: filling(name) for name in ("uniform_", "normal_", "exponential_", "log_normal_")},
    **{name: filling(name, 0.5) for name in ("bernoulli_", "cauchy_", "geometric_")},
    "random_": filling("random_", 9),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_gives_the_default_generators_numbers_and_leaves_that_alone(name):
    x, generator = torch.full((32,), 0.5, device=DEVICE), seeded()
    torch.manual_seed(7)
    before = torch.get_rng_state()
    found = [DRAWS[name](x, generator=generator).tolist() for _ in range(2)]
    assert torch.equal(torch.get_rng_state(), before)
    assert found == [DRAWS[name](x).tolist() for _ in range(2)] and found[0] != found[1]


def test_it_is_a_generator_of_this_device():
    for generator in (torch.Generator(DEVICE), torch.Generator(device=torch.device(DEVICE, 0))):
        assert isinstance(generator, torch.Generator) and generator.device.type == DEVICE
    assert type(torch.Generator()) is torch.Generator and torch.Generator().device.type == "cpu"
    assert seeded(-1).initial_seed() == 2**64 - 1
    assert generator.seed() == generator.initial_seed() != generator.seed()
    assert drawn(seeded(generator.initial_seed())) == drawn(generator)
    with pytest.raises(RuntimeError, match="no device webgpu:1"):
        torch.Generator("webgpu:1")


@pytest.mark.parametrize(
    "copied",
    [
        lambda x: pickle.loads(pickle.dumps(x)),
        copy.deepcopy,
        lambda x: x.clone_state(),
        lambda x: torch.Generator(DEVICE).set_state(x.get_state()),
    ],
    ids=["pickle", "deepcopy", "clone_state", "set_state"],
)
def test_a_copy_goes_on_from_the_same_place(copied):
    first = drawn(generator := seeded())
    twin = copied(generator)
    assert (twin.device, twin.initial_seed()) == (generator.device, 7)
    assert drawn(twin) == drawn(generator) != first


def test_a_state_passes_to_and_from_the_default_generator():
    drawn(generator := seeded())
    torch.webgpu.set_rng_state(generator.get_state())
    twins = torch.Generator(DEVICE).set_state(torch.webgpu.get_rng_state()), seeded().set_offset(1)
    assert generator.get_offset() == 1
    assert len({tuple(drawn(each)[0]) for each in (None, generator, *twins)}) == 1
    with pytest.raises(RuntimeError, match="random state is 16 bytes"):
        generator.set_state(torch.get_rng_state())


@pytest.mark.parametrize("default", ["cpu", DEVICE])
def test_a_loader_shuffles_by_it(default):
    def epoch():
        loader = DataLoader(range(20), 20, shuffle=True, generator=generator)
        return next(iter(loader)).tolist(), random_split(range(20), [9, 11], generator)[0].indices

    generator = seeded()
    with torch.device(default):
        first, state, second = epoch(), generator.get_state(), epoch()
        generator.set_state(state)
        assert epoch() == second != first and sorted(first[0]) == [*range(20)]


@pytest.mark.parametrize("transform", [wt.compile, torch.compile], ids=["wt", "torch"])
def test_a_compiled_function_draws_from_it(transform):
    def noisy(x, generator):
        again = torch.Generator(DEVICE).manual_seed(generator.initial_seed() + 1)
        return sum(F.relu(x + torch.rand_like(x, generator=each)) for each in (generator, again))

    x = torch.zeros(3, device=DEVICE)
    found, expected = (
        [function(x, generator).tolist() for _ in range(3)]
        for function, generator in [(transform(noisy), seeded()), (noisy, seeded())]
    )
    assert found == expected


def test_diffusers_draws_its_noise_from_it():
    noise = pytest.importorskip("diffusers.utils.torch_utils").randn_tensor
    found = noise((2, 3), [seeded(1), seeded(2)], torch.device(DEVICE))
    assert found.tolist() == [
        torch.randn(3, generator=seeded(n), device=DEVICE).tolist() for n in (1, 2)
    ]
