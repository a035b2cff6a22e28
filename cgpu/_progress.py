"""``progress=True``: a bar of the way to the tolerance, counted in digits of the residual."""

from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

_FORMAT = "gmres: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class ProgressBar:
    """The extension's `progress` hook. It spans several systems, and several runs on each."""

    def __init__(self, systems: int) -> None:
        from tqdm.auto import tqdm

        # Without miniters=0, tqdm would stop redrawing while the solve gains nothing.
        self._bar: Any = tqdm(total=systems, bar_format=_FORMAT, miniters=0, smoothing=0)
        self._solved, self._has_solved_this = 0, False
        self.begin_system()

    def begin_system(self) -> None:
        self._earlier_steps, self._run_start, self._goal = 0, self._bar.n, self._bar.n + 1
        self._solved += self._has_solved_this

    def __call__(self, steps: int, residual: float, share: float, end: str = "") -> None:
        status = f"{self._earlier_steps + steps:,} iterations, residual {residual:.1e}{end}"
        self._bar.set_postfix_str(status, refresh=False)
        reached = min(self._run_start + share * (self._goal - self._run_start), self._bar.total)
        self._bar.update(max(reached - self._bar.n, 0))

    def end_run(self, stats: dict[str, Any]) -> None:
        reason = stats["reason"]
        self._has_solved_this = reason == "converged"
        end = f", {reason}"
        if self._bar.total > 1:
            end += f"; {self._solved + self._has_solved_this} of {self._bar.total} solved"
        self(stats["iterations"], stats["residual"], self._has_solved_this, end)
        self._earlier_steps += stats["iterations"]
        self._run_start = self._bar.n

    def close(self) -> None:
        self._bar.close()


def progress_bar(wanted: bool, systems: int = 1) -> AbstractContextManager[ProgressBar | None]:
    return closing(ProgressBar(systems)) if wanted else nullcontext()
