"""M="lu" on a card: with the real cuDSS where it is installed, and with the stand-in's."""

import contextlib
import ctypes
import gc
import os
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import cgpu
from benchmarks.workloads import convection
from cgpu import _choices, _core, _libraries
from tests.krylov.test_matrices import load
from tests.precond.test_hard_systems import real_matrices
from tests.stand_in.probe import Probe
from tests.support.children import QUICK_CARD, call, in_child, run, stand_in
from tests.support.direct_systems import SINGULAR, cavity, shuffled, with_rhs
from tests.support.interrupts import signalled
from tests.support.results import assert_converged, rtol_for
from tests.support.smooth_systems import laplacian
from tests.support.systems import TYPES
from tests.system.test_threads import needs_two_cores

Counts = namedtuple("Counts", "analyses factorisations objects kind stops threads")
GENERAL, SYMMETRIC, HERMITIAN = range(3)
with_cudss = in_child(stand_in, cudss=100, **QUICK_CARD)


def counts():
    values = (ctypes.c_long * len(Counts._fields))()
    ctypes.CDLL(os.fsdecode(_libraries.find("cudss"))).stand_in_cudss_counts(values)
    return Counts(*values)


def without_superlu():
    """As for a caller in C, so that cuDSS's own failure is raised."""
    return mock.patch.object(_choices, "_PLUGINS", {})


def solve(A, b, solver=None):
    result = (solver or cgpu.Solver(A, "lu", device="cuda")).solve(b, rtol=rtol_for(b.dtype))
    assert_converged(A, b, result)
    assert (result.preconditioner, result.device) == ("lu", "cuda:0")
    assert result.iterations <= 5
    return result


def hermitian(side):
    skew = sp.triu(laplacian(side), 1)
    return sp.csr_array(laplacian(side) + 0.2j * (skew - skew.T))


def check_four_types(side):
    for dtype in TYPES:
        for A in (
            convection(side, 2)[0],
            laplacian(side),
            shuffled(laplacian(side)),
            cavity(side, 1),
        ):
            solve(*with_rhs(A, dtype))
    for dtype in np.complex64, np.complex128:
        A = hermitian(side).astype(dtype)
        solve(A, A @ np.ones(A.shape[0], dtype))


def check_singular_systems(side):
    for name in "insulated", "two bodies", "cavity", "zero rows", "rows and other columns":
        assert abs(solve(*with_rhs(SINGULAR[name](side))).x).max() <= 100 * side, name


def check_updates(side):
    A, b = with_rhs(laplacian(side))
    solver = cgpu.Solver(A, "lu", device="cuda")
    first = solve(A, b, solver).x
    assert (solve(A, b).x == first).all()
    for changed in A + sp.eye_array(len(b)), A + sp.triu(A) / 2, 1e-30 * A:
        solver.update(changed)
        solve(changed, b, solver)
    solve(changed, 1j * b, solver)


@pytest.fixture
def real_cudss():
    try:
        _libraries.find("cudss")
    except RuntimeError as error:
        pytest.skip(str(error))
    with without_superlu():
        yield


@pytest.mark.gpu
@pytest.mark.parametrize("check", [check_four_types, check_singular_systems, check_updates])
def test_on_a_card(check, real_cudss):
    check(24)


@pytest.mark.gpu
@pytest.mark.parametrize("name", real_matrices())
def test_real_matrices_on_a_card(name, real_cudss):
    solve(*load(name))


@pytest.mark.gpu
def test_the_answer_does_not_depend_on_the_threads(real_cudss):
    A, b = convection(200, 2)
    with threadpool_limits(1):
        alone = solve(A, b).x
    assert np.array_equal(solve(A, b).x, alone)
    with ThreadPoolExecutor(3) as pool:  # all but one find the team busy
        assert all(np.array_equal(r.x, alone) for r in pool.map(solve, 3 * [A], 3 * [b]))


def run_checks(checks):
    with without_superlu():
        for check in checks:
            globals()[check](5)
    gc.collect()
    assert counts().objects == 0
    assert {"cuDSS load", "cuDSS handle"} <= {p["name"] for p in _core.startup_report()["phases"]}


@pytest.mark.parametrize(
    ("release", "checks"),
    [(100, ["check_four_types", "check_singular_systems"]), (7, ["check_updates"])],
)
def test_on_the_stand_in(release, checks):
    call(stand_in(cudss=release, **QUICK_CARD), run_checks, checks=checks)


@with_cudss
def test_symmetry_is_used_and_an_update_keeps_the_analysis():
    for A, kind in (
        (cavity(4, 1), SYMMETRIC),
        (hermitian(4), HERMITIAN),
        (1j * cavity(4, 1), GENERAL),
    ):
        before, b = counts(), A @ np.ones(A.shape[0])
        solver = cgpu.Solver(A, "lu", device="cuda")
        solver.update(2 * A.data)
        solve(2 * A, b, solver)
        assert counts()[:2] == (before.analyses + 1, before.factorisations + 2)
        assert counts().kind == kind
    del solver
    cgpu.release()
    assert Probe().device_bytes() == 0


@needs_two_cores
@with_cudss
def test_the_analysis_has_the_threads_of_its_solver():
    A, b = with_rhs(sp.csr_array(np.eye(250) + 0.01))  # work for two
    for limit in 1, 2:
        with threadpool_limits(limit), without_superlu():
            solver = cgpu.Solver(A, "lu", device="cuda")
        with threadpool_limits(3 - limit), stand_in_setting("SPOILS_SYMMETRIC", 1):
            before = counts().analyses
            solver.update(2 * A.data)  # the factors fail their trial, and are made anew
            solve(2 * A, b, solver)
        assert counts().analyses > before
        assert counts().threads == limit


@with_cudss
def test_the_analysis_does_without_threads():
    with stand_in_setting("REFUSES_THREADS", 1), without_superlu():
        solve(*with_rhs(laplacian(5)))
    assert (counts().analyses, counts().threads) == (1, 0)


@contextlib.contextmanager
def stand_in_setting(name, value):
    with mock.patch.dict(os.environ, {f"STAND_IN_CUDSS_{name}": str(value)}):
        yield


@with_cudss
def test_what_cudss_cannot_do_goes_to_the_host():
    A, b = with_rhs(laplacian(5))
    with stand_in_setting("SPOILS_SYMMETRIC", 1), without_superlu():
        solve(A, b)
        assert (counts().analyses, counts().kind) == (2, GENERAL)
    for name, value, reason in (
        ("BYTES", 5 * 10**9, r"cuDSS would need 5 GB on cuda:0 .* 1\.\d+ and"),
        ("FAILING_PHASE", 3, "analysis gave EXECUTION_FAILED"),
        ("FAILING_PHASE", 4, "factorisation gave EXECUTION_FAILED"),
    ):
        with stand_in_setting(name, value):
            solve(A, b)
            with without_superlu(), pytest.raises(ValueError, match=reason):
                solve(A, b)
    assert counts()[1:3] == (2, 0)
    solver = cgpu.Solver(A, "lu", device="cuda")
    with stand_in_setting("FAILING_PHASE", 1008), pytest.raises(RuntimeError, match="solve gave"):
        solver.solve(b)
    with stand_in_setting("FAILING_PHASE", 4):
        solver.update(2 * A.data)
        solve(2 * A, b, solver)
    assert counts().objects == 0


def check_superlu_takes_over(reason):
    A, b = with_rhs(laplacian(5))
    solve(A, b)
    assert "cgpu[direct]" in str(cgpu.startup_report())
    with without_superlu(), pytest.raises(ValueError, match=reason):
        solve(A, b)


def test_a_release_that_is_not_known_is_not_called():
    call(stand_in(cudss=200, **QUICK_CARD), check_superlu_takes_over, reason="or 1, not 2.0")


def interrupt_the_analysis():
    A, b = with_rhs(laplacian(5))
    solve(A, b)

    presses = [KeyboardInterrupt]

    def interrupt():
        if counts().analyses == 2 and presses:
            raise presses.pop()

    os.environ["STAND_IN_CUDSS_ANALYSIS_MILLISECONDS"] = str(10**6)
    with pytest.raises(KeyboardInterrupt), signalled(interrupt, 0.02):
        solve(A, b)
    assert cgpu.Solver(A, "jacobi", device="cuda").solve(b).converged


@with_cudss
def test_ctrl_c_stops_the_analysis():
    interrupt_the_analysis()
    while counts().objects:
        time.sleep(0.01)
    assert counts().stops == 1


def test_an_analysis_that_does_not_stop_holds_neither_the_card_nor_the_exit():
    environment = stand_in(cudss=100, **QUICK_CARD) | {"STAND_IN_CUDSS_IS_DEAF": "1"}
    child = run(environment, interrupt_the_analysis)
    assert child.returncode == 0, child.stderr
