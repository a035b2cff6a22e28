"""``M="auto"``: which preconditioners to try, and how long to bear with each."""

from typing import Any

# SuperLU cannot be interrupted, and its time grows far faster than the matrix does.
_SUPERLU_UNKNOWNS = 50_000
_SUPERLU_ENTRIES = 1_000_000

# The next set-up costs about a third as much as this many iterations do.
_PATIENCE_SMALL = 1_000
_PATIENCE_ON_CPU = 3_000
_PATIENCE_ON_CARD = 20_000


def _suits_superlu(matrix: Any) -> bool:
    entries = matrix.nnz if hasattr(matrix, "indptr") else matrix.size
    return bool(matrix.shape[0] <= _SUPERLU_UNKNOWNS and entries <= _SUPERLU_ENTRIES)


def candidates(matrix: Any, after: str | None) -> tuple[str, ...]:
    """Those beyond Jacobi, or beyond `after`, from the cheapest to the surest."""
    ladder = ("ilu0", "ilut", "lu") if _suits_superlu(matrix) else ("amg", "ilu0")
    return ladder[ladder.index(after) + 1 :] if after in ladder else ladder


def patience(matrix: Any, on_card: bool) -> int:
    """A solve escalates once it has run a quarter of these iterations and would need them all."""
    if _suits_superlu(matrix):
        return _PATIENCE_SMALL
    return _PATIENCE_ON_CARD if on_card else _PATIENCE_ON_CPU
