"""``M="auto"``: which preconditioners to try, and how long to bear with each."""

from typing import Any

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


def candidates(matrix: Any, after: str | None) -> tuple[str, ...]:
    """Those beyond `after`, from the cheapest to the surest. The first try has none."""
    ladder = ("jacobi", *(("ilu0", "ilut", "lu") if _suits_superlu(matrix) else ("amg", "ilu0")))
    return ladder if after is None else ladder[ladder.index(after) + 1 :]


def patience(matrix: Any, current: str | None, on_card: bool) -> int:
    """A solve escalates once it has run a quarter of these iterations and would need them all."""
    if current is None or _suits_superlu(matrix):
        return _PATIENCE_BEFORE_CHEAP
    return _PATIENCE_ON_CARD if on_card else _PATIENCE_ON_CPU
