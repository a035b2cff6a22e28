"""``M="auto"``: which preconditioners to try, and how long to bear with each."""

from typing import Any

import numpy as np

# SuperLU cannot be interrupted, and its time grows far faster than the matrix does.
_SUPERLU_UNKNOWNS = 50_000
_SUPERLU_ENTRIES = 1_000_000

# The last two keep multigrid's set-up, which runs on one core, from dwarfing the solve.
_PATIENCE_BEFORE_CHEAP = 1_000
_PATIENCE_ON_CPU = 3_000
_PATIENCE_ON_CARD = 20_000


def _suits_superlu(matrix: Any) -> bool:
    entries = matrix.nnz if hasattr(matrix, "indptr") else matrix.size
    return bool(matrix.shape[0] <= _SUPERLU_UNKNOWNS and entries <= _SUPERLU_ENTRIES)


def require_entries(matrix: Any) -> None:
    if not hasattr(matrix, "indptr") and not isinstance(matrix, np.ndarray):
        raise TypeError('"auto" needs the entries of A: pass a sparse matrix or a NumPy array')


def default_maxiter(n: int) -> int:
    """Even a tiny system needs room for each preconditioner to have its turn."""
    return max(10 * n, 1_000)


def candidates(matrix: Any, current: str | None, is_stale: bool) -> tuple[str, ...]:
    """From the cheapest to the surest. One that was built for older values is tried anew."""
    ladder = ("jacobi", *(("ilu0", "ilut", "lu") if _suits_superlu(matrix) else ("amg", "ilu0")))
    return ladder if current is None else ladder[ladder.index(current) + (not is_stale) :]


def patience(matrix: Any, current: str | None, on_card: bool) -> int:
    """A solve escalates once it has run a quarter of these iterations and would need them all."""
    if current is None or _suits_superlu(matrix):
        return _PATIENCE_BEFORE_CHEAP
    return _PATIENCE_ON_CARD if on_card else _PATIENCE_ON_CPU
