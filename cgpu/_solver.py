"""``cgpu.Solver``: set up once, and solve many times."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from cgpu import _arguments, _escalation, _operands, _preconditioners, _result, _values
from cgpu._card_arrays import CardArray, CardCsr
from cgpu._result import Result
from cgpu._runs import Runs
from cgpu._setup import Setup


class Solver:
    """Restarted GMRES for many systems on one matrix, or on one pattern.

    It checks, copies and lays out `A` once. The preconditioner acts on the right and may vary, so
    the residuals that the solve sees are true ones.

    Parameters
    ----------
    A : sparse matrix, array or LinearOperator
        As for `gmres`.
    M : str or operator, optional
        "auto", "jacobi", "block_jacobi", "ilu0", "ilut", "lu" or "amg"; an object from
        `cgpu.precond`; what SciPy's `spilu` or `splu` returns; a PyAMG hierarchy; or any
        approximate inverse that `gmres` takes.
    restart : int
        The steps in a cycle.
    block_size : int, optional
        For "block_jacobi"; 4 by default.
    dtype : dtype, optional
        A type to solve in that is wider than that of `A`. A wider b also widens the Solver, at
        the cost of a new set-up.
    device, precision, engine
        As for `gmres`.
    """

    def __init__(
        self,
        A: Any,
        M: Any = None,
        *,
        restart: int = 30,
        block_size: int | None = None,
        dtype: DTypeLike | None = None,
        device: str | int | None = "auto",
        precision: Literal["auto", "full", "mixed"] = "auto",
        engine: Literal["native", "vendor"] = "native",
    ) -> None:
        began = perf_counter()
        self._lock, self._in_use, self._closing = threading.RLock(), False, False
        self._canonical = engine == "vendor"
        matrix = _operands.as_operator(A, "A", canonical=self._canonical)
        self._settings = {
            "restart": _arguments.restart_length(restart, matrix.shape[0]),
            "device": device,
            "precision": precision,
            "engine": engine,
        }
        _arguments.placement_options(device, precision, engine, None)  # before a long set-up
        types = [_operands.type_of(matrix), *([] if dtype is None else [np.dtype(dtype)])]
        solve_type = _operands.solve_type(*types)
        matrix = _values.own_copy(matrix, "A", solve_type)
        self._pattern = (
            _values.Pattern(A, matrix, self._canonical) if _values.is_sparse(matrix) else None
        )
        self._escalates = isinstance(M, str) and M == "auto"
        self._on_card = self._is_stale = False
        entries = _operands.on_host(matrix) if isinstance(M, str) else matrix
        M = self._first_preconditioner(M, entries, block_size)
        self._follow_arrays(matrix, M)
        self._setup: Setup | None = Setup(matrix, M, solve_type, self._settings)
        if self._escalates and isinstance(matrix, CardCsr):
            self._setup.matrix = entries
        self._setup_seconds = perf_counter() - began

    def solve(
        self,
        b: Any,
        x0: Any = None,
        *,
        rtol: float = 1e-5,
        atol: float = 0.0,
        maxiter: int | None = None,
        time_limit: float | None = None,
        callback: Callable[[int, float], object] | None = None,
    ) -> Any:
        """Solve ``A x = b`` until ``norm(b - A @ x) <= max(rtol * norm(b), atol)``.

        Parameters
        ----------
        b, x0 : array
            Of shape ``(n,)``, or ``(n, k)`` for k systems, on the host or on a card. One `x0` may
            serve all k.
        maxiter : int, optional
            The most cycles for each system; ``10 * n`` by default, and at least 1,000 under "auto".
        time_limit : float, optional
            The most seconds in iterations for each system.
        callback : callable, optional
            ``callback(iteration, relative_residual)``, after each iteration. A true result stops
            the solve. It takes a card off its fastest path.

        Returns
        -------
        Result, or a list of k of them
        """
        options = _arguments.stopping_options(rtol, atol, maxiter)
        if time_limit is not None:
            options["time_limit"] = _arguments.real_number("time_limit", time_limit)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be callable, not {type(callback).__name__}")
        b, x0 = _operands.as_array(b, "b"), None if x0 is None else _operands.as_array(x0, "x0")
        results = []
        for one_b, one_x0 in _systems(b, x0, self._open.n):
            if callback is not None:
                options["after_step"] = _numbered(callback)
            results.append(self._solve_one(one_b, one_x0, options))
        return results[0] if len(b.shape) == 1 else results

    def update(self, values: Any, *, refresh: bool | None = None) -> None:
        """Take new values on the same pattern. If it raises, nothing has changed.

        Parameters
        ----------
        values : array or matrix
            What would stand in ``A.data``, on the host or on a card; or a whole matrix, whose
            pattern is then checked.
        refresh : bool, optional
            Whether to build the preconditioner anew, or keep it. By default it is refreshed if
            cgpu built it from a matrix.
        """
        began = perf_counter()
        with self._exclusive():
            M, dtype = self._open.M, self._open.dtype
            can_refresh = getattr(M, "_rebuild", None) is not None
            if refresh and M is not None and not can_refresh:
                raise ValueError("cgpu did not build M, and cannot refresh it; pass refresh=False")
            rebuilds = can_refresh and (refresh is None or refresh)
            new = self._new_values(values)
            dtype = _operands.solve_type(dtype, _operands.type_of(new))
            self._follow_arrays(new)
            if self._pattern and not rebuilds and dtype == self._open.dtype:
                self._update_in_place(new, self._pattern)
            else:
                if self._pattern:
                    new = self._pattern.with_values(_operands.copied(_operands.on_host(new), dtype))
                else:
                    new = _values.own_copy(new, "A", dtype)
                M = self._refreshed(M, new) if rebuilds else M
                self._setup = Setup(new, M, dtype, self._settings)
            self._is_stale = M is not None and not rebuilds
            self._setup_seconds += perf_counter() - began

    def close(self) -> None:
        """Free the memory, on the card too. It waits for another thread's solve."""
        with self._lock:
            self._closing = True  # from a callback, it takes effect when the solve ends
            if self._setup is not None and not self._in_use:
                self._setup.close()
                self._setup = self._pattern = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if (setup := self._setup) is None:
            return "<cgpu.Solver, closed>"
        return (
            f"<cgpu.Solver for {setup.n} unknowns of {setup.dtype}, "
            f"preconditioner {setup.preconditioner}>"
        )

    @property
    def _open(self) -> Setup:
        if self._setup is None:
            raise ValueError("this Solver is closed")
        return self._setup

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._lock:
            if self._in_use:
                raise RuntimeError("a Solver cannot be used from its own callback or operator")
            self._in_use, device = True, self._settings["device"]
            try:
                yield
            except ValueError:
                self._settings["device"] = device  # an array that was refused ties nothing
                raise
            finally:
                self._in_use = False
                if self._closing:
                    self.close()

    def _follow_arrays(self, *operands: Any) -> None:
        """Arrays on a card tie all later set-ups to it."""
        if (card := _arguments.common_card(*operands)) is not None:
            settings = self._settings
            _arguments.placement_options(settings["device"], "auto", "native", card)
            settings["device"] = f"cuda:{card}"

    def _first_preconditioner(self, M: Any, matrix: Any, block_size: int | None) -> Any:
        if block_size is not None:
            if not (isinstance(M, str) and M == "block_jacobi"):
                raise ValueError('block_size belongs to M="block_jacobi"')
            return _preconditioners.block_jacobi(matrix, block_size)
        if self._escalates:
            _escalation.require_entries(matrix)
            return None
        if _operands.needs_building(M):
            return _preconditioners.build(M, matrix)
        if M is None:
            return None
        operator = _operands.as_operator(M, "M")
        if isinstance(operator, CardCsr):  # a later set-up must not depend on the caller's arrays
            self._follow_arrays(operator)
            return operator.to_host()
        return M if getattr(operator, "card", None) is not None else _values.own_copy(operator, "M")

    def _new_values(self, given: Any) -> Any:
        """In the order of the pattern; or without a pattern, the new operator."""
        n, shape = self._open.n, getattr(given, "shape", ())
        is_matrix = hasattr(given, "tocsr") or "sparse" in str(getattr(given, "layout", ""))
        if self._pattern and not is_matrix:
            if len(shape) == 2:
                raise TypeError("A is sparse, so pass a sparse matrix or the values of A.data")
            values = _operands.as_array(given, "values")
            return self._pattern.from_data(values)
        matrix = _operands.as_operator(given, "A", canonical=self._canonical)
        if matrix.shape[0] != n:
            raise ValueError(f"A has shape {matrix.shape}, but the Solver's has {(n, n)}")
        if not self._pattern and is_matrix:
            raise TypeError("A was not sparse, so make a new Solver for a sparse matrix")
        if self._escalates:
            _escalation.require_entries(matrix)
        return self._pattern.from_matrix(matrix) if self._pattern else matrix

    def _update_in_place(self, values: Any, pattern: _values.Pattern) -> None:
        kept = _operands.on_host(values) if self._escalates else None
        self._open.update(values)
        setup = self._open
        if kept is not None and setup.matrix is None:
            setup.matrix = pattern.with_values(_operands.copied(kept, setup.dtype))

    def _refreshed(self, M: Any, matrix: Any) -> Any:
        try:
            return M._rebuild(matrix)
        except ValueError:
            if not self._escalates:
                raise
            return None

    def _set_up_again(self, M: Any, dtype: np.dtype[Any]) -> None:
        began = perf_counter()
        matrix = self._open.matrix
        if matrix is None:
            raise TypeError(
                f"b needs {dtype}, and the values of A are only on the card; "
                f"make the Solver with dtype=np.{dtype}"
            )
        if _operands.type_of(matrix) != dtype:
            matrix = _values.own_copy(matrix, "A", dtype)
        self._setup = Setup(matrix, M, dtype, self._settings)
        self._setup_seconds += perf_counter() - began

    def _escalate(self, names: Iterator[str]) -> bool:
        """Sets up the next of `names` that can be built here."""
        began, before = perf_counter(), self._setup_seconds
        try:
            for name in names:
                # A zero pivot, or a missing library, only rules this one out.
                with suppress(ValueError, ImportError, RuntimeError, MemoryError):
                    M = _preconditioners.build(name, self._open.matrix)
                    self._set_up_again(M, self._open.dtype)
                    self._is_stale = False
                    return True
            return False
        finally:
            self._setup_seconds = before + perf_counter() - began

    def _solve_one(self, b: Any, x0: Any, options: dict[str, Any]) -> Result:
        with self._exclusive():
            self._follow_arrays(b, x0)
            dtype = _operands.solve_type(self._open.dtype, b.dtype)
            if dtype != self._open.dtype:
                self._set_up_again(self._open.M, dtype)
            if isinstance(x0, CardArray):
                _operands.require_fit(x0, "x0", dtype)
            if self._escalates and not options["maxiter"]:
                options = options | {"maxiter": _escalation.default_maxiter(self._open.n)}
            runs = Runs(b, x0, options)
            if self._escalates:
                self._solve_escalating(runs)
            else:
                runs.go_on(self._open)
            setup_seconds, self._setup_seconds = self._setup_seconds, 0
            return runs.result(dtype, self._open.preconditioner, self._escalates, setup_seconds)

    def _solve_escalating(self, runs: Runs) -> None:
        matrix, dtype = self._open.matrix, self._open.dtype
        names = iter(_escalation.candidates(matrix, self._open.preconditioner, self._is_stale))
        fastest = (-math.inf, None)
        while True:
            current = self._open.preconditioner
            patience = _escalation.patience(matrix, current, self._on_card)
            stats = runs.go_on(self._open, patience)
            self._on_card = stats["device"] != "cpu"
            if not runs.is_stuck():
                return
            if stats["reason"] != "maxiter" and _result.is_at_rounding_floor(stats, dtype):
                return
            if patience < _escalation.patience(matrix, current, self._on_card):
                continue
            if runs.last_rate() > fastest[0]:
                fastest = (runs.last_rate(), self._open.M)
            if not self._escalate(names):
                break
        if fastest[1] is not self._open.M:
            self._set_up_again(fastest[1], dtype)
        runs.go_on(self._open)


def _numbered(callback: Callable[[int, float], object]) -> Callable[[float], bool]:
    iterations = itertools.count(1)
    return lambda residual: bool(callback(next(iterations), float(residual)))


def _systems(b: Any, x0: Any, n: int) -> list[tuple[Any, Any]]:
    if len(b.shape) not in (1, 2) or b.shape[0] != n:
        raise ValueError(f"b must have shape ({n},) or ({n}, k) to match A, not {b.shape}")
    if x0 is not None and x0.shape not in (b.shape, (n,)):
        raise ValueError(f"x0 must have shape ({n},) or that of b, {b.shape}, not {x0.shape}")

    def column(array: Any, index: int) -> Any:
        is_single = array is None or len(array.shape) == 1
        return array if is_single else _operands.column_of(array, index)

    return [(column(b, j), column(x0, j)) for j in range((*b.shape, 1)[1])]
