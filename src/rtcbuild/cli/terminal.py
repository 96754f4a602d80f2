"""How a command that takes long shows its progress, and is stopped."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rtcbuild.builder.seams import Listener
from rtcbuild.cli import print_message

if TYPE_CHECKING:
    from rich.progress import Progress

_PLAIN_PROGRESS_SECONDS = 10


class Terminal(Listener):
    """Shows a progress bar on a terminal, and a line now and then in a log."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._bar: Progress | None = None
        self._total = self._done = 0
        self._last_line = time.monotonic()

    def compiling(self, images: int, compiler: str) -> None:
        self._total += images
        if self._bar:
            self._bar.update(self._bar.task_ids[0], total=self._total)
        elif sys.stderr.isatty() and not self._quiet:
            from rich import progress
            from rich.console import Console

            columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            self._bar = progress.Progress("{task.description}", *columns, console=Console(stderr=True), transient=True)
            self._bar.add_task(f"Compiling with {compiler}", total=images)
            self._bar.start()

    def progress(self, images: int) -> None:
        self._done += images
        if self._bar:
            self._bar.advance(self._bar.task_ids[0], images)
        elif not self._quiet and time.monotonic() - self._last_line > _PLAIN_PROGRESS_SECONDS:
            self._last_line = time.monotonic()
            print(f"compiled {self._done} of {self._total} images", file=sys.stderr)

    def warning(self, text: str) -> None:
        print_message("warning", text)

    def note(self, text: str) -> None:
        if not self._quiet:
            print_message("note", text)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


@contextmanager
def ending_tidily() -> Iterator[None]:
    """Treat SIGTERM, which CI systems send to cancel a job, as Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
