"""Preconditioners, for ``M`` in `cgpu.Solver`, `cgpu.gmres` and SciPy's solvers."""

from cgpu._preconditioners import Preconditioner, amg, block_jacobi, ilu0, ilut, jacobi, lu

__all__ = ["Preconditioner", "amg", "block_jacobi", "ilu0", "ilut", "jacobi", "lu"]
