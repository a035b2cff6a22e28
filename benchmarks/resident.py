"""Solver.solve beside CuPy's and JAX's gmres, with A, b and x on the card."""

import sys
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.child import wants_round
from benchmarks.solvers import jax_gmres
from benchmarks.systems import RESTART, RTOL, checked_residual
from benchmarks.tables import figure_of, format_ratio, format_table, format_time
from benchmarks.trials import (
    Row,
    Runner,
    Trial,
    add_choices,
    effort_options,
    fastest,
    make_parser,
    tell,
    timed,
    to_host,
)
from benchmarks.workloads import WORKLOADS

PRECISIONS, PEERS = ("auto", "full"), ("cupy", "jax")
FOOTNOTE = """\
auto and full are cgpu's precisions, with b as a CuPy array. Each clock stops when the card is done.
"x peer" is the time of the faster peer that ran, over cgpu's."""

# Returns x, finished but still on the card, and info.
Solve = Callable[[], tuple[Any, Any]]


def set_up_cgpu(A: sp.csr_array, b: np.ndarray, precision: str) -> Solve:
    import cupy

    import cgpu

    solver = cgpu.Solver(A, restart=RESTART, device="cuda", precision=precision)
    rhs, card = cupy.asarray(b), cupy.cuda.Device()

    def solve() -> Any:
        result = solver.solve(rhs, rtol=RTOL)
        card.synchronize()
        return result.x, not result.converged

    tell("notes", iterations=solver.solve(rhs, rtol=RTOL).iterations)
    return solve


def set_up_cupy(A: sp.csr_array, b: np.ndarray) -> Solve:
    import cupy
    from cupyx.scipy.sparse import csr_matrix
    from cupyx.scipy.sparse.linalg import gmres

    matrix, rhs, card = csr_matrix(A), cupy.asarray(b), cupy.cuda.Device()

    def solve() -> Any:
        answer = gmres(matrix, rhs, rtol=RTOL, restart=RESTART)
        card.synchronize()
        return answer

    return solve


def set_up_jax(A: sp.csr_array, b: np.ndarray) -> Solve:
    import jax

    upload, solve_on_card = jax_gmres()
    on_card = upload(A, b)
    return lambda: jax.block_until_ready(solve_on_card(*on_card))


def measure(
    A: sp.csr_array, b: np.ndarray, *, name: str, rounds: int, budget: float, limit: float
) -> None:
    peers = {"cupy": set_up_cupy, "jax": set_up_jax}
    solve = peers.get(name, partial(set_up_cgpu, precision=name))(A, b)
    solve()  # the peers compile here
    solves: list[float] = []
    while wants_round(solves, rounds, budget):
        (x, info), seconds = timed(solve, limit, solve=0)
        tell("notes", residual=checked_residual(A, b, to_host(x), int(info)))
        tell("samples", solve=seconds)
        solves.append(seconds)


def resident_table(results: dict[str, dict[str, Row]]) -> str:
    rows = []
    for workload, case in results.items():
        ran = [case[name] for name in PEERS if figure_of(case, name, "solve")]
        iterations = (str(case.get(p, Row()).notes.get("iterations", "-")) for p in PRECISIONS)
        rows.append(
            [workload, ", ".join(iterations)]
            + [format_time(case.get(name, Row()), "solve") for name in PRECISIONS + PEERS]
            + [format_ratio(fastest(ran, "solve"), figure_of(case, p, "solve")) for p in PRECISIONS]
        )
    ratios = [f"{precision} x peer" for precision in PRECISIONS]
    return format_table(["workload", "iterations", *PRECISIONS, *PEERS, *ratios], rows)


def main() -> int:
    parser = make_parser("resident", __doc__, list(WORKLOADS), rounds=5, budget=1, time_limit=5)
    add_choices(parser, "--solvers", [*PRECISIONS, *PEERS], [*PRECISIONS, *PEERS])
    options = parser.parse_args()
    trials = [
        Trial(
            workload,
            name,
            ("jax" if name == "jax" else "cupy",),
            "benchmarks.resident:measure",
            effort_options(options) | {"name": name},
        )
        for workload in options.workloads
        for name in options.solvers
    ]
    with TemporaryDirectory() as folder:
        runner = Runner(folder, "solve", options.json)
        runner.run(trials)
    return runner.report(resident_table(runner.results), FOOTNOTE)


if __name__ == "__main__":
    sys.exit(main())
