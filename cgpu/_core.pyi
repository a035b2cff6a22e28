from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from cgpu._raw import RawReport

def gmres(
    A: object,  # a SciPy CSR matrix, a NumPy array, or a function of a vector
    b: object,
    x0: object = None,
    *,
    M: object = None,
    right: object = None,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int = 20,
    maxiter: int = 0,  # 0: ten times the number of unknowns
    count_steps: bool = False,
    after_step: Callable[[float], object] | None = None,
    after_cycle: Callable[[NDArray[Any]], object] | None = None,
    device: str = "auto",
    card: int = -1,
    precision: str = "auto",
    engine: str = "native",
    caps: tuple[int, int, int] = (0, 0, 0),  # blocks, shared bytes, steps in a launch
    stats: dict[str, Any] = ...,  # filled in
) -> tuple[NDArray[Any], int]: ...
def init(
    device: str = "auto",
    card: int = -1,
    *,
    wait: bool = True,
    lean: bool = False,
    cublas: bool = False,
    cusparse: bool = False,
) -> None: ...
def startup_report() -> RawReport: ...
def release() -> None: ...
def stop_starting() -> None: ...
def check_pattern(matrix: object, name: str, rows: int, columns: int, values: int, /) -> None: ...
def apply_operation(
    operation: str,
    A: object,
    b: object,
    basis: object,
    numbers: NDArray[Any],
    factor: float,
    device: str,
    precision: str,
    engine: str,
    blocks: int,
    /,
) -> NDArray[Any]: ...
def cores_in_quota(membership: str, cgroup_root: str, /) -> int: ...
