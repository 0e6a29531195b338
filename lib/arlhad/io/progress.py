"""One progress bar with the time left, for a notebook, a terminal and a batch."""

import os
import sys
import time
from collections.abc import Mapping
from typing import Any, Self

from tqdm import tqdm

from arlhad.mailbox import report_seconds_left


class Progress:
    """Counts work up to `total`, and says after the first steps how long a long job will take.

    In a notebook it redraws one output, where tqdm would save thousands.
    """

    def __init__(self, total: int, hardware: Mapping[str, Any], done: int = 0) -> None:
        self.total, self.done, self.timed_from = total, done, done
        self.where = f"{hardware['device']}, {hardware['precision']}"
        self.began: float | None = None
        self.shown, self.announced, self.handle = 0.0, False, None
        self.in_kernel = "ipykernel" in sys.modules

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.shown:
            self._show(time.monotonic(), end="\n")

    def advance(self, work: int) -> None:
        now = time.monotonic()
        self.done += work
        if self.began is None:  # the first step also pays for warming up
            self.began, self.timed_from = now, self.done
        elif now - max(self.shown, self.began) > (1 if self.in_kernel or sys.stderr.isatty() else 5):
            self._show(now)

    def _show(self, now: float, end: str = "") -> None:
        self.shown, elapsed = now, now - (self.began or now)
        rate = (self.done - self.timed_from) / elapsed
        left = max(self.total - self.done, 0) / rate
        form = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed} gone, {remaining} left"
        bar = tqdm.format_meter(
            min(self.done, self.total),
            self.total,
            elapsed,
            prefix=f"Training ({self.where})",
            rate=rate,
            bar_format=form,
        )
        report_seconds_left(left)
        if self.in_kernel:
            from IPython.display import Pretty, display

            if self.handle is None:
                self.handle = display(Pretty(bar), display_id=True)
            else:
                self.handle.update(Pretty(bar))
        else:
            print(f"\r{bar}", end=end, file=sys.stderr, flush=True)
        if left > 60 and elapsed > 2 and not self.announced:
            self.announced = True
            amount = f"{left / 3600:.1f} hours" if left > 5400 else f"{left / 60:.0f} min"
            advice = " A GPU, a smaller model or fewer epochs would shorten it." if left > 3600 else ""
            line = f"\nTraining will take about {amount} ({self.where}).{advice}\n"
            if self.in_kernel:  # a kernel's descriptor is the terminal that started papermill
                os.write(sys.stderr.fileno(), line.encode())
            else:
                sys.stderr.write(line)
