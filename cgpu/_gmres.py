"""``cgpu.gmres``: SciPy's arguments, checked and handed to the extension."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cgpu import _arguments, _core, _operands
from cgpu._card_arrays import CardArray, CardFunction, ExportedVector

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike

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
) -> tuple[Any, int]:
    """Solve ``A x = b`` by restarted GMRES, as `scipy.sparse.linalg.gmres` does.

    Parameters
    ----------
    A : sparse matrix, ndarray or LinearOperator
        Square, real or complex. CSR of the solve's type is read in place, on the host or, from CuPy
        or PyTorch, on the card.
    b : array_like
        Of shape ``(n,)`` or ``(n, 1)``. If it is on a card, `x` is the same kind of array.
    x0 : array_like or "Mb", optional
        The first guess; zero by default.
    rtol, atol : float
        The solve succeeds when ``norm(b - A @ x) <= max(rtol * norm(b), atol)``.
    restart : int, optional
        The steps in a cycle; 20 by default.
    maxiter : int, optional
        The most cycles, or steps under a "legacy" callback; ``10 * n`` by default.
    M : sparse matrix, ndarray, LinearOperator or str, optional
        An approximate inverse of `A`, applied on the left; or any preconditioner that `Solver`
        takes.
    callback : callable, optional
        Called with what `callback_type` selects.
    callback_type : {"x", "pr_norm", "legacy"}, optional
        "x" gives the iterate after each cycle. "pr_norm" and "legacy" give the preconditioned
        residual's norm over that of `b` after each step.
    device : {"auto", "cpu", "cuda", "cuda:N"} or int
        "auto" never waits for CUDA to start: it begins on the CPU, and moves a long solve to the
        card, unless an operator is a function on the host. ``CGPU_DEVICE`` overrides "auto". A
        named device is used, or the call raises.
    precision : {"auto", "full", "mixed"}
        "mixed" runs cycles in single precision while that works; `x` and its residual keep the
        inputs' precision. "auto" does so from 5,000 unknowns and a restart of 5, unless there is a
        callback. Both need `A` and `M` to be sparse.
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
) -> tuple[Any, int, dict[str, Any]]:
    """`gmres`, which also tells where and how it ran.

    `right` is a flexible right preconditioner. `caps` makes a card act as a smaller one, by the
    keys "blocks", "shared_bytes" and "launch_steps".
    """
    callback_type = _callback_type(callback, callback_type)
    canonical = engine == "vendor"
    matrix = _operands.as_operator(A, "A", canonical=canonical)
    n = matrix.shape[0]
    b = _operands.as_vector(b, "b", n)
    dtype = _operands.solve_type(_operands.type_of(matrix), b.dtype)
    restart = _arguments.restart_length(20 if restart is None else restart, n)

    def as_given(x: Any) -> Any:
        return ExportedVector(x, b.card).to(b.namespace) if isinstance(b, CardArray) else x

    options = _arguments.stopping_options(rtol, atol, maxiter)
    if callback is not None and callback_type == "x":
        options["after_cycle"] = lambda x: callback(as_given(x))
    elif callback is not None:
        # What this hook returns could stop the solve, which SciPy's callback cannot.
        options["after_step"] = lambda estimate: (callback(estimate), None)[1]
        options["count_steps"] = callback_type == "legacy"

    if isinstance(M, str) and M == "auto":
        from cgpu._solver import Solver

        settings: dict[str, Any] = {"device": device, "precision": precision, "engine": engine}
        with Solver(A, M, restart=restart, dtype=dtype, **settings) as solver:
            result = solver._solve_one(b, _first_guess(x0, b, None, dtype), options)
        return result.x, 0 if result.converged else options["maxiter"] or 10 * n, {}

    M = _built(M, matrix)
    left, right = (
        None if P is None else _operands.preconditioner_for_core(P, n, dtype, canonical=canonical)
        for P in (M, _built(right, matrix))
    )
    if M is None:
        left = getattr(A, "psolve", None)
    x0 = _first_guess(x0, b, M if hasattr(M, "_operand") else left, dtype)
    card = _arguments.common_card(matrix, left, b, x0)
    caps = caps or {}
    stats: dict[str, Any] = {}
    x, info = _core.gmres(
        _operands.matrix_for_core(matrix, dtype),
        b,
        x0,
        M=left,
        right=right,
        restart=restart,
        caps=(caps.get("blocks", 0), caps.get("shared_bytes", 0), caps.get("launch_steps", 0)),
        stats=stats,
        warning_level=3,
        **_arguments.system_options(n, dtype),
        **_arguments.placement_options(device, precision, engine, card),
        **options,
    )
    return as_given(x), info, stats


def _built(M: Any, matrix: Any) -> Any:
    if not _operands.needs_building(M):
        return M
    from cgpu._preconditioners import build

    return build(M, matrix)


def _callback_type(callback: object, callback_type: str | None) -> str | None:
    if callback_type is not None:
        _arguments.require_choice("callback_type", callback_type, ("x", "pr_norm", "legacy"))
    if callback is None:
        return None
    if not callable(callback):
        raise TypeError(f"callback must be callable, not {type(callback).__name__}")
    if callback_type is None:
        warnings.warn(_UNTYPED_CALLBACK, DeprecationWarning, stacklevel=4)
    return callback_type or "legacy"


def _first_guess(x0: Any, b: Any, left: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(x0, str):
        if x0 != "Mb":
            raise ValueError(f'x0 must be an array or "Mb", not {x0!r}')
        x0 = b if left is None else _precondition(left, _operands.on_host(b).astype(dtype))
    if x0 is None:
        return None
    x0 = _operands.as_vector(x0, "x0", b.shape[0])
    if isinstance(x0, CardArray):
        _operands.require_fit(x0, "x0", dtype)
    return x0


def _precondition(left: Any, vector: Any) -> Any:
    if isinstance(left, CardFunction):
        return left.multiply(left.namespace.asarray(vector))
    if callable(left):
        return left(vector)
    if not isinstance(left, np.ndarray):
        left = _operands.checked_csr(_operands.on_host(left), "M")
    with np.errstate(all="ignore"):  # the extension names the operand that is not finite
        return left @ vector
