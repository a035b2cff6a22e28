"""``cgpu.gmres``: SciPy's arguments, checked and handed to the extension."""

from __future__ import annotations

import math
import sys
import warnings
from numbers import Real
from operator import index
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cgpu import _core
from cgpu._device import parse_device
from cgpu._operands import as_operator, as_vector, for_core, solve_type

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, NDArray

_UNTYPED_CALLBACK = (
    'cgpu.gmres called without specifying `callback_type`. As in SciPy it is taken as "legacy", '
    'which makes maxiter count steps. Pass callback_type="pr_norm", "x" or "legacy".'
)


def gmres(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: Literal["x", "pr_norm", "legacy"] | None = None,
    device: str | int | None = "auto",
    precision: Literal["auto", "full", "mixed"] = "auto",
    engine: Literal["native", "vendor"] = "native",
) -> tuple[NDArray[Any], int]:
    """Solve ``A x = b`` by restarted GMRES, as `scipy.sparse.linalg.gmres` does.

    Parameters
    ----------
    A : sparse matrix, ndarray or LinearOperator
        Square, real or complex. CSR of the solve's type is read in place.
    b : array_like
        Of shape ``(n,)`` or ``(n, 1)``.
    x0 : array_like or "Mb", optional
        The first guess; zero by default.
    rtol, atol : float
        The solve succeeds when ``norm(b - A @ x) <= max(rtol * norm(b), atol)``.
    restart : int, optional
        The steps in a cycle; 20 by default.
    maxiter : int, optional
        The most cycles, or steps under a "legacy" callback; ``10 * n`` by default.
    M : sparse matrix, ndarray or LinearOperator, optional
        An approximate inverse of `A`, applied on the left.
    callback : callable, optional
        Called with what `callback_type` selects.
    callback_type : {"x", "pr_norm", "legacy"}, optional
        "x" gives the iterate after each cycle. "pr_norm" and "legacy" give the preconditioned
        residual's norm over that of `b` after each step.
    device : {"auto", "cpu", "cuda", "cuda:N"} or int
        "auto" never waits for CUDA to start: it begins on the CPU, and moves a long solve to the
        card. ``CGPU_DEVICE`` overrides "auto". A named device is used, or the call raises.
    precision : {"auto", "full", "mixed"}
        "mixed" runs cycles in single precision while that works; `x` and its residual keep the
        inputs' precision. "auto" does so from 5,000 unknowns, unless there is a callback.
    engine : {"native", "vendor"}
        On a card, use cgpu's kernels, or cuSPARSE and cuBLAS in full precision.

    Returns
    -------
    x : ndarray
        The solution, or else the best iterate seen.
    info : int
        0 if the true residual of `x` meets the tolerance; otherwise `maxiter`.

    Raises
    ------
    ValueError, TypeError
        For bad input, naming the argument.
    MemoryError
        With the bytes needed.
    RuntimeError
        If a named card cannot be used.
    """
    x, info, _ = solve(
        A,
        b,
        x0,
        rtol=rtol,
        atol=atol,
        restart=restart,
        maxiter=maxiter,
        M=M,
        callback=callback,
        callback_type=callback_type,
        device=device,
        precision=precision,
        engine=engine,
    )
    return x, info


def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: str | None = None,
    device: str | int | None = "auto",
    precision: str = "auto",
    engine: str = "native",
    right: Any = None,
    caps: dict[str, int] | None = None,
) -> tuple[NDArray[Any], int, dict[str, Any]]:
    """`gmres`, which also tells where and how it ran.

    `right` is a flexible right preconditioner. `caps` makes a card act as a smaller one, by the
    keys "blocks", "shared_bytes" and "launch_steps".
    """
    kind, card = parse_device(device)
    _require_choice("precision", precision, ("auto", "full", "mixed"))
    _require_choice("engine", engine, ("native", "vendor"))
    if engine == "vendor" and kind == "cpu":
        raise ValueError('engine="vendor" runs on a card, but the device is "cpu"')
    callback_type = _callback_type(callback, callback_type)

    canonical = engine == "vendor"
    matrix = as_operator(A, "A", canonical=canonical)
    n = matrix.shape[0]
    b = as_vector(b, "b", n)
    matrix_type = (matrix @ b).dtype if matrix.dtype is None else matrix.dtype
    b = b.astype(solve_type(matrix_type, b.dtype), copy=False)
    left = getattr(A, "psolve", None) if M is None else _preconditioner(M, "M", n, canonical)
    caps = caps or {}
    stats: dict[str, Any] = {}
    x, info = _core.gmres(
        for_core(matrix),
        b,
        _first_guess(x0, b, left),
        M=left,
        right=None if right is None else _preconditioner(right, "right", n, canonical),
        rtol=_tolerance("rtol", rtol, lowest=-math.inf),
        atol=_tolerance("atol", atol, lowest=0),
        restart=20 if restart is None else _count("restart", restart),
        maxiter=0 if maxiter is None else _count("maxiter", maxiter),
        count_steps=callback_type == "legacy",
        after_step=None if callback_type == "x" else callback,
        after_cycle=callback if callback_type == "x" else None,
        device=kind,
        card=card,
        precision=precision,
        engine=engine,
        caps=(caps.get("blocks", 0), caps.get("shared_bytes", 0), caps.get("launch_steps", 0)),
        stats=stats,
    )
    return x, info, stats


def _require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} must be one of {listed}, not {value!r}")


def _callback_type(callback: object, callback_type: str | None) -> str | None:
    if callback_type is not None:
        _require_choice("callback_type", callback_type, ("x", "pr_norm", "legacy"))
    if callback is None:
        return None
    if not callable(callback):
        raise TypeError(f"callback must be callable, not {type(callback).__name__}")
    if callback_type is None:
        warnings.warn(_UNTYPED_CALLBACK, DeprecationWarning, stacklevel=4)
    return callback_type or "legacy"


def _tolerance(name: str, value: Any, *, lowest: float) -> float:
    number = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    if not isinstance(number, Real) or not float(number) >= lowest:
        kind = "a real, non-negative number" if lowest == 0 else "a real number"
        raise ValueError(f"{name} must be {kind}, not {value!r}")
    return float(number)


def _count(name: str, value: Any) -> int:
    try:
        count = index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if count < 1:
        raise ValueError(f"{name} must be at least 1, not {count}")
    return min(count, sys.maxsize)


def _preconditioner(operand: Any, name: str, n: int, canonical: bool) -> Any:
    operator = as_operator(operand, name, canonical=canonical)
    if operator.shape[0] != n:
        raise ValueError(f"{name} has shape {tuple(operator.shape)}, but A has shape {(n, n)}")
    return for_core(operator)


def _first_guess(x0: Any, b: NDArray[Any], left: Any) -> NDArray[Any] | None:
    if x0 is None:
        return None
    if not isinstance(x0, str):
        return as_vector(x0, "x0", len(b))
    if x0 != "Mb":
        raise ValueError(f'x0 must be an array or "Mb", not {x0!r}')
    if left is None:
        return b
    if callable(left):
        return as_vector(left(b.copy()), "x0", len(b))
    if not isinstance(left, np.ndarray):
        _core.check_pattern(left, "M", len(b), len(b), len(left.data))
    with np.errstate(all="ignore"):  # the extension names the operand that is not finite
        return as_vector(left @ b, "x0", len(b))
