"""What SciPy accepts as a matrix or a vector, in the forms that the extension reads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cgpu import _core

if TYPE_CHECKING:
    from numpy.typing import NDArray


def as_operator(operand: Any, name: str, *, canonical: bool) -> Any:
    """Return a square CSR matrix, array or LinearOperator. A `canonical` CSR has no duplicates."""
    if isinstance(operand, np.ndarray):
        return _square(np.atleast_2d(np.asarray(operand)), name)

    import scipy.sparse

    if scipy.sparse.issparse(operand):
        matrix = _as_csr(_square(operand, name), name)
        return _without_duplicates(matrix, name) if canonical else matrix

    from scipy.sparse.linalg import aslinearoperator

    try:
        operator = aslinearoperator(operand)
    except TypeError as error:
        raise TypeError(
            f"{name} must be a sparse matrix, a NumPy array or a LinearOperator, "
            f"not {type(operand).__name__}"
        ) from error
    return _square(operator, name)


def for_core(operator: Any) -> Any:
    return getattr(operator, "matvec", operator)


def as_vector(operand: Any, name: str, n: int) -> NDArray[Any]:
    try:
        vector = np.asarray(operand)
    except ValueError as error:
        raise ValueError(f"{name} must have shape ({n},) or ({n}, 1): {error}") from error
    if vector.shape not in ((n,), (n, 1)):
        found = vector.shape if vector.ndim else f"a {type(operand).__name__}"
        raise ValueError(
            f"{name} must be a dense array of shape ({n},) or ({n}, 1) to match A, not {found}"
        )
    if vector.dtype == object:
        try:
            vector = vector.astype(complex if any(map(np.iscomplexobj, vector.flat)) else float)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold numbers: {error}") from error
    if vector.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {vector.dtype}")
    return vector.reshape(n)


def solve_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """Types other than the four floating ones count as double precision; then all promote."""
    single = all(dtype.char in "fF" for dtype in dtypes)
    is_complex = any(dtype.kind == "c" for dtype in dtypes)
    return np.dtype(("F" if single else "D") if is_complex else ("f" if single else "d"))


def _square(operator: Any, name: str) -> Any:
    shape = tuple(operator.shape)
    if len(shape) != 2:
        raise ValueError(f"{name} has shape {shape}; expected 2-D")
    if shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix, but has shape {shape}")
    return operator


def _as_csr(matrix: Any, name: str) -> Any:
    """SciPy's conversions trust the indices, so those are checked first."""
    n = matrix.shape[0]
    if matrix.format == "csr":
        return matrix
    if matrix.format in ("csc", "bsr"):
        height, width = getattr(matrix, "blocksize", (1, 1))
        _core.check_pattern(matrix, name, n // height, n // width, len(matrix.data))
    elif matrix.format == "coo":
        for axis, indices in ("row", matrix.row), ("col", matrix.col):
            if indices.size and not 0 <= indices.min() <= indices.max() < n:
                raise ValueError(f"{name}.{axis} holds an index out of range for a size of {n}")
    return matrix.tocsr()


def _without_duplicates(matrix: Any, name: str) -> Any:
    """cuSPARSE may multiply wrongly by a matrix that has some."""
    n = matrix.shape[0]
    _core.check_pattern(matrix, name, n, n, len(matrix.data))
    # A new object, since asking would leave its answer on the caller's, or find a stale one there.
    view = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    if view.has_canonical_format:
        return matrix
    merged = view.copy()
    merged.sum_duplicates()
    return merged
