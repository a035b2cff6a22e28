"""``cgpu.Result``: how a solve ended."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A relative residual within this many roundings is as low as one can expect.
_FLOOR_IN_ROUNDINGS = 50


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What `Solver.solve` returns.

    Attributes
    ----------
    x : array
        The solution, or else the best iterate. On a card, it is the kind of array that b was.
    converged : bool
        Whether the true residual of `x` meets the tolerance.
    reason : str
        "converged", "maxiter", "stagnation", "breakdown", "time limit" or "stopped by callback".
    iterations : int
        The steps of all cycles.
    residual : float
        ``norm(b - A @ x) / norm(b)``, computed from `x`.
    residuals : ndarray
        That of the first guess, and then its estimate after each iteration.
    device : str
        "cpu" or "cuda:N", where the solve ended.
    precision : str
        "mixed" if any cycle ran in a lower precision than that of `x`, otherwise "full".
    preconditioner : str or None
        The name of the one in use at the end.
    timings : dict
        Seconds in "setup" (since the last result), in the "transfer" of b, x0 and x, and in the
        "solve" itself.
    advice : str or None
        What to try next, if the solve has stalled or run out of iterations.
    """

    x: Any
    converged: bool
    reason: str
    iterations: int
    residual: float
    residuals: NDArray[np.float64]
    device: str
    precision: str
    preconditioner: str | None
    timings: dict[str, float]
    advice: str | None

    def __repr__(self) -> str:
        times = ", ".join(f"{part} {1e3 * time:.3g} ms" for part, time in self.timings.items())
        return (
            f"<cgpu.Result: {self.reason} after {self.iterations} iterations, residual "
            f"{self.residual:.2g}; {self.device}, {self.precision} precision, "
            f"preconditioner {self.preconditioner}; {times}"
            + (f". {self.advice}>" if self.advice else ">")
        )


def is_at_rounding_floor(stats: dict[str, Any], dtype: np.dtype[Any]) -> bool:
    return bool(stats["residual"] <= _FLOOR_IN_ROUNDINGS * np.finfo(dtype).eps)


def advise(
    stats: dict[str, Any], dtype: np.dtype[Any], M: str | None, tried_all: bool
) -> str | None:
    if stats["reason"] not in ("maxiter", "stagnation", "breakdown"):
        return None
    # Estimates that fall far below the true residual show that rounding holds that one up.
    if is_at_rounding_floor(stats, dtype) or stats["residuals"].min() < stats["residual"] / 10:
        wider = ", or solve in double precision" if dtype.char in "fF" else ""
        return f"Rounding in {dtype} stops the residual here: loosen the tolerance{wider}."
    stronger = 'M="auto"' if M is None else 'a stronger preconditioner, as M="auto" would choose'
    if stats["reason"] == "maxiter":
        return "Raise maxiter, or go on from this x" + (
            "." if tried_all else f"; or try {stronger}."
        )
    if tried_all or M == "lu":
        return "A may be singular, with no solution for this b. If not, try a larger restart."
    if stats["reason"] == "breakdown":
        return f"A or M may be singular, or give NaN. Check them, or try {stronger}."
    return f"Try {stronger}, or a larger restart."
