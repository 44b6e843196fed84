"""Things that a program does on the CPU. It prints what came of each, for `test_import.py`."""

import copy
import io
import json
import pickle
import signal
import sys
import warnings

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode

if "--with-device" in sys.argv:
    import wgtensor.torch  # noqa: F401


def training():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    optimizer = torch.optim.Adam(layer.parameters())
    for reentrant, x in zip((False, True), DataLoader(torch.randn(4, 3, 8), 2, shuffle=True)):
        with torch.autocast("cpu"):
            y = checkpoint(nn.DataParallel(layer), x.requires_grad_(), use_reentrant=reentrant)
        y.square().sum().backward()
        optimizer.step()
    with torch.no_grad():
        return layer.eval()(x).tolist(), repr(x.double())


def random_numbers():
    def forked(x):
        with torch.random.fork_rng():
            return (x * torch.rand(2)).sum()

    x, generator = torch.ones(2), torch.Generator().manual_seed(1)
    with FlopCounterMode(display=False), torch.profiler.profile() as profile:
        forked(x)
    copied = pickle.loads(pickle.dumps(generator))
    return (
        [each.name for each in profile.events()],
        torch.func.grad(forked)(x).tolist(),
        torch.jit.trace(forked, x, check_trace=False)(x).item(),
        [type(copied) is torch.Generator, torch.rand(2, generator=copied).tolist()],
    )


def files():
    torch.save(copy.deepcopy(nn.Linear(2, 2)).state_dict(), file := io.BytesIO())
    file.seek(0)
    return repr(torch.load(file)), torch.UntypedStorage([1, 2]).clone().resize_(1).tolist()


def compiling():
    x = torch.randn(3, requires_grad=True)
    torch.compile(lambda x: x.sin().sum(), backend="aot_eager", fullgraph=True)(x).backward()
    return x.grad.tolist()


def profiling():
    with torch.profiler.profile(profile_memory=True) as profile:
        torch.ones(2)
    return profile.key_averages().table().splitlines()[1], profile.profiler.use_device


def a_loader_that_asks_for_pinning():
    x = torch.ones(2)
    with warnings.catch_warnings(action="ignore"):  # It says that there is no accelerator.
        return next(iter(DataLoader([x], None, pin_memory=True))) is x


def a_warning_in_a_backward_pass():
    x = torch.ones(1, requires_grad=True)
    x.sum().backward(create_graph=True)


def an_error_in_a_hook():
    x = torch.ones(1, requires_grad=True)
    x.register_hook(lambda grad: {}[torch._C._is_multithreading_enabled()])
    x.sum().backward()


def settings():
    return repr([torch.get_default_device(), signal.getsignal(signal.SIGINT), torch.rand(2)])


ERRORS = {
    "a generator's device": lambda: torch.Generator("nowhere"),
    "a generator's arguments": lambda: torch.Generator("cpu", 1),
    "a storage's device": lambda: torch.UntypedStorage(1, device=1.5),
    "a storage's size": lambda: torch.UntypedStorage(1).resize_("x"),
    "a seed": lambda: torch.manual_seed(2**70),
    "clipping": lambda: nn.utils.clip_grad_norm_([1], 1),
}


def outcome(job):
    torch.manual_seed(0)
    with warnings.catch_warnings(record=True, action="always") as seen:
        try:
            result = job()
        except Exception as problem:
            result = repr(problem)
    return result, [(str(each.message), each.filename) for each in seen]


def calls_in_a_step():
    """Of Python's functions and of built-in ones, once caches are warm."""
    layer, x, events = nn.Linear(2, 2), torch.ones(2), []
    optimizer = torch.optim.Adam(layer.parameters(), foreach=True)
    for _ in range(3):
        events.clear()
        sys.setprofile(lambda frame, event, argument: events.append(event))
        layer(x).sum().backward()
        nn.utils.clip_grad_norm_(layer.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


def has_loaded_a_driver():
    return any(name.startswith("wgpu.backends.wgpu_native") for name in sys.modules)


if __name__ == "__main__":
    jobs = [training, random_numbers, files, compiling, profiling, a_loader_that_asks_for_pinning]
    jobs += [a_warning_in_a_backward_pass, an_error_in_a_hook, settings]
    outcomes = {job.__name__: outcome(job) for job in jobs}
    outcomes |= {name: outcome(job) for name, job in ERRORS.items()}
    print(json.dumps([outcomes, calls_in_a_step(), has_loaded_a_driver()]))
