"""Progress bars and notes, on a terminal or in a notebook."""

import sys
from typing import Any, Self


class Reporter:
    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        self._bar: Any = None

    def note(self, message: str) -> None:
        if self._is_shown:
            print(message, file=sys.stderr)

    def progress(self, task: str, done: int, total: int) -> None:
        if done >= total:
            self._close()
        elif self._is_shown:
            if self._bar is None:
                from tqdm.auto import tqdm

                layout = "{desc} {bar} {percentage:.0f}%, {remaining} left"
                self._bar = tqdm(desc=task, total=total, bar_format=layout, delay=1, leave=False, smoothing=0)
            # Rewinds take tokens back, but a bar that went backwards would spoil its estimate.
            self._bar.update(max(done - self._bar.n, 0))

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()
