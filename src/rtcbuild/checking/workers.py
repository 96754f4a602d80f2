"""Runs jobs that use the GPU in other processes, because a kernel that faults or hangs ruins its whole process.

A job works on the host as it likes, and asks for a turn before it uses the GPU. A turn names what is running, so that a
crash can be blamed on it; it has a time limit; and it can keep the other workers off the GPU, for timing.
"""

from __future__ import annotations

import math
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

from rtcbuild.runtime.errors import Error, LaunchError

_PARTING_SECONDS = 10


class Job(Protocol):
    def run(self, gpu: Gpu) -> Iterator[object]:
        """Do the work, in a worker, and yield what there is to report."""


@dataclass(frozen=True)
class Finished:
    """A job's last report, if it ran to its end."""


@dataclass(frozen=True)
class Lost:
    """A job's last report, if it failed in a turn. `kind` is "fault" or "timeout"."""

    label: Any
    kind: str
    message: str


@dataclass(frozen=True)
class _Turn:
    label: Any
    alone: bool


class Gpu:
    """A job's way to the GPU."""

    def __init__(self, parent: Connection) -> None:
        self._parent = parent

    @contextmanager
    def turn(self, label: object = None, *, alone: bool = False) -> Iterator[None]:
        """A turn with a label is timed, and a failure in it ends the job as `Lost`. Any other failure ends the run."""
        self._parent.send(_Turn(label, alone))
        self._parent.recv()
        yield
        self._parent.send(None)

    def extend(self) -> None:
        """Start the turn's time limit afresh."""
        self._parent.send(True)


class Workers:
    """Up to `count` processes, started as they are needed. A turn may take `timeout` seconds."""

    def __init__(self, count: int, timeout: float) -> None:
        self._count, self._timeout = count, timeout
        self._jobs: deque[Job] = deque()
        self._workers: list[_Worker] = []
        self._waiting: deque[_Worker] = deque()

    def add(self, job: Job, *, first: bool = False) -> None:
        self._jobs.insert(0 if first else len(self._jobs), job)

    def run(self) -> Iterator[tuple[Job, object]]:
        """Yield each report with its job, until no job is left. The caller may add jobs meanwhile."""
        while busy := self._hand_out():
            self._grant_turns()
            deadline = min((worker.deadline for worker in busy if worker.deadline), default=None)
            ready = wait([worker.pipe for worker in busy], deadline and min(deadline - time.monotonic(), 3600))
            for worker in busy:
                job = worker.job
                assert job is not None
                if worker.pipe in ready:
                    if (report := self._hear(worker)) is not None:
                        yield job, report
                elif worker.deadline and worker.deadline < time.monotonic() and not worker.pipe.poll():
                    advice = "if it needs longer, raise --timeout"
                    yield job, self._lose(worker, "timeout", f"still running after {self._timeout:g} s; {advice}")

    def close(self) -> None:
        # An idle worker leaves by itself, so that a tool such as compute-sanitizer sees an orderly end.
        for worker in self._workers:
            if worker.job:
                worker.process.kill()
            worker.pipe.close()
        while self._workers:
            self._workers.pop().end(_PARTING_SECONDS)

    def _hand_out(self) -> list[_Worker]:
        while self._jobs:
            worker = next((worker for worker in self._workers if not worker.job), None)
            if worker is None:
                if len(self._workers) == self._count:
                    break
                self._workers.append(worker := _Worker())
            worker.job = self._jobs.popleft()
            worker.send(worker.job)
        return [worker for worker in self._workers if worker.job]

    def _grant_turns(self) -> None:
        while self._waiting:
            rivals = [self._waiting[0], *(worker for worker in self._workers if worker.deadline)]
            if len(rivals) > 1 and any(worker.turn and worker.turn.alone for worker in rivals):
                return
            worker = self._waiting.popleft()
            timed = worker.turn and worker.turn.label is not None
            worker.deadline = time.monotonic() + self._timeout if timed else math.inf
            worker.send(None)

    def _hear(self, worker: _Worker) -> object:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(_PARTING_SECONDS)
            return self._lose(worker, "fault", f"its process {_fate(worker.process.exitcode)}")
        match message:
            case _Turn():
                worker.turn = message
                self._waiting.append(worker)
            case True:
                worker.deadline = time.monotonic() + self._timeout
            case None:
                worker.turn = worker.deadline = None
            case Error() if worker.turn and worker.turn.label is not None:
                return self._lose(worker, "fault", str(message))
            case Error() | MemoryError():
                raise message
            case _:
                worker.job = None if isinstance(message, Finished) else worker.job
                return message
        return None

    def _lose(self, worker: _Worker, kind: str, message: str) -> Lost:
        self._workers.remove(worker)
        worker.end(0)
        if not (worker.deadline and worker.turn and worker.turn.label is not None):
            advice = "if memory ran out, use fewer jobs or smaller shapes"
            raise LaunchError(f"a worker failed while it was running no kernel: {message}; {advice}")
        return Lost(worker.turn.label, kind, message)


class _Worker:
    """`deadline` is set while it holds its turn."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self.turn: _Turn | None = None
        self.deadline: float | None = None
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        # The worker inherits the mask, so Ctrl-C reaches this process alone. Starting the tracker would clear it.
        resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process.start()
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def send(self, message: object) -> None:
        with suppress(OSError):  # Reading from it will show that it died.
            self.pipe.send(message)

    def end(self, patience_seconds: float) -> None:
        self.process.join(patience_seconds)
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _fate(status: int | None) -> str:
    if status is not None and status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def _serve(parent: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            job = parent.recv()
            try:
                for report in job.run(Gpu(parent)):
                    parent.send(report)
                parent.send(Finished())
            except (Error, MemoryError) as error:
                parent.send(error if isinstance(error, Error) else MemoryError())


def _end_with_parent() -> None:
    """Keep a kernel that hangs from holding the GPU after the command has been killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGKILL)
