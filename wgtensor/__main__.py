"""`python -m wgtensor`: print the adapter and its limits, and check that it computes correctly."""

import sys

import numpy as np

import wgtensor as wt
from wgtensor.gpu import device as devices


def failed_checks() -> list[str]:
    """Sizes pass the point at which lavapipe cuts loops short."""
    rng = np.random.default_rng(0)
    data, ids = rng.integers(-9, 9, (100_003, 4)).astype(np.float32), rng.integers(0, 7, 100_003)
    totals = np.zeros((7, 4))
    np.add.at(totals, ids, data)
    x = wt.tensor(data, requires_grad=True)
    sums = wt.segment_sum(x, ids, 7)
    sums.backward(wt.tensor(totals))
    checks = {
        "sum": (x.sum(), data.sum()),
        "matmul": (x.T @ x, data.T @ data),
        "segment_sum": (sums, totals),
        "gradient": (x.grad, totals[ids]),
    }
    return [name for name, (found, right) in checks.items() if not np.array_equal(found, right)]  # type: ignore[arg-type]


def main() -> int:
    try:
        device = devices.get()
    except wt.NoAdapterError as problem:
        print(f"wgtensor: {problem}", file=sys.stderr)
        return 1
    others = [str(each) for each in wt.adapters() if each != device.info]
    facts = {
        "wgtensor": wt.__version__,
        "adapter": device.info,
        "other adapters": "; ".join(others) or "none",
        "features": ", ".join(sorted(device.features)) or "none",
        "largest buffer": f"{device.max_buffer:,} bytes",
        "binding limit": f"{device.max_binding:,} bytes",
        "buffers per kernel": device.max_bindings,
    }
    for name, fact in facts.items():
        print(f"{name + ':':<20}{fact}")
    failed = failed_checks()
    print(f"{'self-check:':<20}{'FAILED: ' + ', '.join(failed) if failed else 'passed'}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
