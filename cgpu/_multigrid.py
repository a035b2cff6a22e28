"""PyAMG builds a hierarchy. This turns it into a V-cycle that is all sparse products."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from cgpu._operands import solve_type
from cgpu._stages import INPUT, OUTPUT, Stages

# A row over the sum of its magnitudes has its eigenvalues within the unit circle, so no spectral
# radius need be estimated. Jacobi sweeps with these two weights make the Chebyshev polynomial
# for [1/4, 1].
_SWEEP_WEIGHTS = (2.78, 1.12)
_MOST_LEVELS = 15
_LARGEST_INVERTED = 1500

_DEFAULTS = {
    "symmetry": "nonsymmetric",
    "max_coarse": 300,
    # PyAMG's own choices here take twice as long, and draw from NumPy's global random state.
    "smooth": ("jacobi", {"weighting": "local", "omega": 1.8}),
    "improve_candidates": None,
    "presmoother": None,
    "postsmoother": None,
}


def build_hierarchy(matrix: Any, options: dict[str, Any]) -> Any:
    try:
        import pyamg
    except ImportError as error:
        raise ImportError('"amg" needs PyAMG; install it with: pip install "cgpu[amg]"') from error
    if matrix.nnz > np.iinfo(np.int32).max:
        raise ValueError(f"PyAMG takes fewer than 2^31 entries, and A has {matrix.nnz}")
    parts = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return pyamg.smoothed_aggregation_solver(
        sp.csr_array(parts, shape=matrix.shape), **(_DEFAULTS | options)
    )


def v_cycle(hierarchy: Any) -> Stages:
    levels = hierarchy.levels[:_MOST_LEVELS]
    cycle = Stages(int(levels[0].A.shape[0]))
    _add_level(cycle, levels, INPUT, OUTPUT)
    return cycle


def _own_csr(matrix: Any) -> Any:
    csr = sp.csr_array(matrix, dtype=solve_type(matrix.dtype), copy=True)
    if not np.isfinite(csr.data).all():
        raise ValueError('the multigrid hierarchy holds NaN or infinity; "auto" finds another way')
    return csr


def _inverse_row_sums(A: Any) -> NDArray[Any]:
    """Turned by the diagonal's phase, so that the smoother works for either sign."""
    diagonal = A.diagonal()
    phase = np.divide(diagonal, abs(diagonal), out=np.ones_like(diagonal), where=diagonal != 0)
    sums = phase * (abs(A) @ np.ones(A.shape[0], diagonal.real.dtype))
    return np.asarray(np.divide(1, sums, out=np.zeros_like(sums), where=sums != 0))


def _add_level(cycle: Stages, levels: list[Any], rhs: int, out: int | None) -> int:
    """Adds the stages that solve this level for `rhs`, and returns where they leave the answer."""
    A = _own_csr(levels[0].A)
    n = int(A.shape[0])
    work = cycle.vector(n)
    out = work if out is None else out
    if len(levels) == 1 and n <= _LARGEST_INVERTED:
        cycle.add(out, cycle.matrix(sp.csr_array(np.linalg.pinv(A.toarray()))), rhs)
        return out

    first, second = (weight * _inverse_row_sums(A) for weight in _SWEEP_WEIGHTS)
    matrix, x = cycle.matrix(A), cycle.vector(n)
    first_scale, second_scale = cycle.vector(first), cycle.vector(second)

    def sweep(to: int, guess: int, scale: int) -> None:
        cycle.add(to, matrix, guess, weight=-1, rhs=rhs, scale=scale, base=guess)

    cycle.add(work, cycle.matrix(sp.diags_array(first, format="csr")), rhs)  # a sweep from zero
    if len(levels) == 1:  # too large to invert
        x = x if out == work else out
        sweep(x, work, second_scale)
        return x
    sweep(x, work, second_scale)
    cycle.add(work, matrix, x, weight=-1, rhs=rhs)
    coarse_rhs = cycle.vector(int(levels[1].A.shape[0]))
    cycle.add(coarse_rhs, cycle.matrix(_own_csr(levels[0].R)), work)
    correction = _add_level(cycle, levels[1:], coarse_rhs, None)
    cycle.add(work, cycle.matrix(_own_csr(levels[0].P)), correction, base=x)
    sweep(x, work, first_scale)
    sweep(out, x, second_scale)
    return out
