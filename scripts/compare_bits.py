"""Compute the same results on each software driver, and print which have the same bits."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from scripts.apt import InstallError
from scripts.drivers import DRIVERS, ROOT


def compute():
    """Results by name, on this process's adapter."""
    import wgtensor as wt

    random = np.random.default_rng(0)
    x, y, z = (wt.tensor(random.standard_normal((600, 64), np.float32)) for _ in range(3))
    ids = wt.tensor(random.integers(40, size=600))
    columns = wt.tensor(random.integers(64, size=(600, 64)))
    whole = wt.tensor(random.integers(-1000, 1000, size=(600, 64)))
    positive, near_one = x.abs() + 0.5, x / 64 + 1
    table = y[:40].clone().requires_grad_()

    def seeded(draw):
        wt.manual_seed(0)
        return draw()

    return {
        "index_select": x.index_select(0, ids),
        "gather": x.gather(1, columns),
        "scatter": x.scatter(1, columns, y),
        "masked_fill": x.masked_fill(y > 0, 2.0),
        "masked_select": x.masked_select(y > 0),
        "sort": x.sort(0).indices,
        "int32 arithmetic": whole.int() * whole.int() // 7 + whole.int() % 13,
        "int64 arithmetic": whole * whole // 7 + whole % 13,
        "int64 segment_sum": wt.segment_sum(whole, ids, 40),
        "amax": x.amax(1),
        "segment_max": wt.segment_max(x, ids, 40),
        "rand": seeded(lambda: wt.rand(10_000)),
        "randint": seeded(lambda: wt.randint(1000, (10_000,))),
        "randperm": seeded(lambda: wt.randperm(10_000)),
        "randn": seeded(lambda: wt.randn(10_000)),
        "add": x + y,
        "mul": x * y,
        "div": x / positive,
        "compiled x * y + z": wt.compile(lambda x, y, z: x * y + z)(x, y, z),
        "sum": x.sum(0),
        "mean": x.mean(1),
        "prod": near_one.prod(1),
        "cumsum": x.cumsum(0),
        "scatter_add": x.scatter_add(1, columns, y),
        "segment_sum": wt.segment_sum(x, ids, 40),
        "segment_prod": wt.segment_prod(near_one, ids, 40),
        "the gradient of index_select": wt.autograd.grad(table.index_select(0, ids), table, x)[0],
        "matmul": x.T @ y,
        "sqrt": positive.sqrt(),
        "rsqrt": positive.rsqrt(),
        "exp": x.exp(),
        "log": positive.log(),
        "pow": positive**y,
        "sin": x.sin(),
        "tanh": x.tanh(),
        "sigmoid": x.sigmoid(),
        "erf": x.erf(),
        "softmax": x.softmax(1),
        "segment_softmax": wt.segment_softmax(x, ids, 40),
    }


def save(path, marks):
    import wgtensor as wt

    adapter = str(wt.adapter_info())
    if not all(mark in adapter for mark in marks):
        sys.exit(f"Expected {', '.join(marks)}, but got {adapter}.")
    print(adapter, flush=True)
    np.savez(path, **{name: result.numpy() for name, result in compute().items()})


def run_on(name, folder):
    driver, path = DRIVERS[name](), Path(folder, f"{name}.npz")
    script = f"from scripts.compare_bits import save; save({str(path)!r}, {driver.marks!r})"
    print(f"- {name}: ", end="", flush=True)
    subprocess.run([sys.executable, "-c", script], env=driver.environment(), cwd=ROOT, check=True)
    with np.load(path) as saved:
        return dict(saved)


def table(by_driver):
    """One row for each way in which the drivers split into groups that agree."""
    first, rows = next(iter(by_driver.values())), {}
    for name, reference in first.items():
        groups = {}
        for driver, results in by_driver.items():
            groups.setdefault(results[name].tobytes(), []).append(driver)
        spread = max(np.abs(results[name] - reference).max() for results in by_driver.values())
        split = "; ".join(" = ".join(group) for group in groups.values())
        rows.setdefault(split, {})[name] = spread / np.abs(reference).max()

    yield "| same bits on | results | largest difference over largest value |"
    yield "| --- | --- | --- |"
    for split, spreads in rows.items():
        yield f"| {split} | {', '.join(spreads)} | {max(spreads.values()):.1g} |"


def main():
    argparse.ArgumentParser(prog="make bits", description=__doc__).parse_args()
    by_driver = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in DRIVERS:
            try:
                by_driver[name] = run_on(name, folder)
            except InstallError as problem:
                print(f"- {name}: NOT RUN, cannot be installed: {problem}")
    if len(by_driver) < 2:
        sys.exit("A comparison needs two drivers.")
    print("", *table(by_driver), sep="\n")


if __name__ == "__main__":
    main()
