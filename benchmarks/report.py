"""Results as two tables: ratios against their targets, and the figures behind them."""

import statistics

from benchmarks import libraries
from benchmarks.cases import kernels
from benchmarks.libraries import TINYGRAD, WGTENSOR


def ratio_table(results):
    """`results` maps a case's name to its `(Case, Result)`."""
    rows = []
    for name, (case, result) in results.items():
        for ratio in case.ratios:
            if ratio.of == "pipelines":
                count = result.pipelines.get(ratio.subject)
                verdict = (
                    "not measured"
                    if count is None
                    else "MISSED"
                    if count > ratio.at_most
                    else "met"
                )
                label = f"{ratio.subject}, pipelines built after warm-up"
                rows.append([name, label, str(count), str(ratio.at_most), verdict])
                continue
            figures, measure = {
                "time": (result.seconds, ""),
                "memory": (result.peak_bytes | case.sizes, ", peak memory"),
                "size": (case.sizes, ""),
                "dispatches": (result.dispatches, ", dispatches"),
            }[ratio.of]
            pair = ratio.subject, ratio.against
            measured = all(contender in result.seconds | case.sizes for contender in pair)
            if measured or ratio.at_most is not None:
                value = figures[ratio.subject] / figures[ratio.against] if measured else None
                label = " / ".join(pair) + measure
                rows.append([name, label, *_judge(value, ratio.at_most)])
        if name == list(kernels.CASES)[-1]:
            rows += _geometric_mean(results)
    return ["case", "ratio of", "ratio", "at most", "target"], rows


def figure_table(results):
    rows = []
    for case, result in results.values():
        weighed = {name for r in case.ratios if r.of == "memory" for name in (r.subject, r.against)}
        figures = []
        for name, seconds in result.seconds.items():
            figure = f"{name} {_digits(seconds * 1e3)}"
            if name in weighed:
                figure += f" ({_digits(result.peak_bytes[name] / 2**20)} MiB)"
            if case.bytes_moved and libraries.on_hardware():
                figure += f" ({_digits(case.bytes_moved / seconds / 1e9)} GB/s)"
            figures.append(figure)
        files = [name for r in case.ratios if r.of == "size" for name in (r.subject, r.against)]
        figures += [f"{name} {case.sizes[name]:,} bytes" for name in files if name in case.sizes]
        rows.append([case.title, "; ".join(figures)])
    return ["case", "median ms"], rows


def render(header, rows, markdown):
    if markdown:
        lines = [header, ["---"] * len(header), *rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _geometric_mean(results):
    times = [results[name][1].seconds if name in results else {} for name in kernels.CASES]
    if not all(WGTENSOR in seconds and TINYGRAD in seconds for seconds in times):
        return []
    mean = statistics.geometric_mean(seconds[WGTENSOR] / seconds[TINYGRAD] for seconds in times)
    return [["geometric mean", f"{WGTENSOR} / {TINYGRAD}", *_judge(mean, kernels.MEAN_AT_MOST)]]


def _judge(value, at_most):
    if at_most is None:
        return [_fraction(value) if value < 0.1 else _digits(value), "", ""]
    show = _fraction if at_most < 0.5 else _digits
    if value is None:
        return ["", show(at_most), "not measured"]
    return [show(value), show(at_most), "met" if value <= at_most else "MISSED"]


def _fraction(value):
    return f"1/{_digits(1 / value)}"


def _digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
