"""Times and ratios as Markdown tables. A lower bound stays a bound in every ratio."""

from benchmarks.measurement import Figure, Measurement
from benchmarks.results import Case, Results

PEERS = ("scipy", "cupy", "jax")
STARTUP_QUANTITY = {"out": "warm", "in": "seconds"}
LEGEND = (
    "auto, cuda, lean, vendor and cpu are cgpu. Times are medians, with the rounds in brackets.\n"
    '"x peer" is the peer\'s time over this one; ">=" rests on a solve that was stopped.'
)


def format_table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in [header, rule, *rows]
    )


def format_time(result: Measurement, quantity: str) -> str:
    figure = result.figure(quantity)
    if figure is None:
        return "FAILED" if result.failure else "skipped" if result.skipped else "-"
    if figure.is_lower_bound:
        return f">= {figure.seconds:.3g} s"
    milliseconds = 1000 * figure.seconds
    digits = 0 if milliseconds >= 100 else 1 if milliseconds >= 10 else 2
    return f"{milliseconds:,.{digits}f} ms ({figure.rounds})"


def format_ratio(top: Figure | None, bottom: Figure | None) -> str:
    if top is None or bottom is None or (top.is_lower_bound and bottom.is_lower_bound):
        return "-"
    relation = ">= " if top.is_lower_bound else "<= " if bottom.is_lower_bound else ""
    return f"{relation}{top.seconds / bottom.seconds:.2f}"


def figure_of(case: Case, solver: str, quantity: str) -> Figure | None:
    return case[solver].figure(quantity) if solver in case else None


def ratio_table(results: Results, startup: str) -> str:
    """Each solver's time with start-up "in" or "out", and its speed-up over each peer."""
    quantity = STARTUP_QUANTITY[startup]
    columns = {"time": quantity} | ({"whole process": "process_seconds"} if startup == "in" else {})
    peers = [p for p in PEERS if any(figure_of(case, p, quantity) for case in results.values())]
    rows = [
        [title, solver]
        + [format_time(result, column) for column in columns.values()]
        + [format_ratio(figure_of(case, p, quantity), result.figure(quantity)) for p in peers]
        for title, case in results.items()
        for solver, result in case.items()
        if not result.skipped
    ]
    return format_table(["workload", "solver", *columns, *(f"x {p}" for p in peers)], rows)


def omissions(results: Results) -> list[str]:
    """One line for each solver that was skipped and for each measurement that failed."""
    lines = []
    for title, case in results.items():
        for solver, result in case.items():
            if result.skipped:
                lines.append(f"skipped {solver}: {result.skipped}")
            if result.failure:
                lines.append(f"FAILED {solver} on {title}: {result.failure.splitlines()[-1]}")
    return list(dict.fromkeys(lines))
