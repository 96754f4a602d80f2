"""Start worker processes, wait for their messages, and end them.

Threads would not do: the compilers hold locks, and both they and kernels can crash or hang. `multiprocessing` would not
do either: it forks a process that may have CUDA in it, or imports the user's main module, and it cannot tell which job
killed a worker.
"""

from __future__ import annotations

import fcntl
import math
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from rtcbuild.processes.channel import Channel

_START = "import sys; sys.path[:] = sys.argv[6:]; from rtcbuild.processes.child import main; main(*sys.argv[1:6])"
_PARTING_SECONDS = 10

State = TypeVar("State")


@dataclass(frozen=True)
class Died:
    """In place of a message from a worker that has ended. `status` is negative for a signal."""

    status: int
    output: str  # What it printed, if it is isolated.


@dataclass(frozen=True)
class Overdue:
    """In place of a message from a worker whose deadline has passed."""


class Worker(Generic[State]):
    """A process that leads its own session, so that Ctrl-C reaches only the pool, and one signal ends all of it.

    `state` and `deadline`, which is a time of `time.monotonic`, are for the pool's user to set.
    """

    def __init__(self, module: str, environment: Mapping[str, str] | None, state: State) -> None:
        self.state = state
        self.deadline = math.inf
        self._parent = os.getpid()
        self._scratch = "" if environment is None else tempfile.mkdtemp(prefix="rtcbuild-")
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        theirs = _past_standard_streams(their_requests), _past_standard_streams(their_replies)
        with suppress(OSError, AttributeError):  # So that sending a long source need not wait for the worker to start.
            fcntl.fcntl(requests, fcntl.F_SETPIPE_SZ, 1 << 18)
        self.channel = Channel(replies, requests)
        # The package's own folder is for editable installs.
        path = [*map(os.path.abspath, sys.path), str(Path(__file__).parents[2])]
        command = ["-c", _START, module, *map(str, (*theirs, self._parent)), self._scratch, *path]
        with ExitStack() as stack:
            for descriptor in theirs:
                stack.callback(os.close, descriptor)
            output = None
            if environment is not None:
                output = stack.enter_context(open(os.path.join(self._scratch, "output"), "wb"))
                environment = {**environment, "TMPDIR": self._scratch}
                # Without `site` it starts in half the time.
                command[:0] = ["-S", "-Xutf8"] if sys.getfilesystemencoding() in ("ascii", "utf-8") else ["-S"]
            self._process = subprocess.Popen(
                [sys.executable, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=theirs,
                env=environment,
                start_new_session=True,
            )

    def usable(self) -> bool:
        """An idle worker may have been killed, or belong to the process that this one was forked from."""
        return self._parent == os.getpid() and not _readable([self], 0)

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # `receive` will find that it died.
            self.channel.send(message)

    def receive(self) -> object:
        """Return the next message, or `Died`."""
        with suppress(EOFError):
            return self.channel.receive()
        self.kill()  # For what it started. A process whose pipes have closed already has its status.
        status, output = self._process.wait(), ""
        if self._scratch:
            with suppress(OSError):
                output = Path(self._scratch, "output").read_text("utf-8", "replace")
        return Died(status, output)

    def kill(self) -> None:
        """Any thread may call this."""
        # Until the process is waited for, its number cannot go to another.
        if self._parent == os.getpid() and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def release(self) -> None:
        self.channel.close()
        if self._parent == os.getpid():
            self._process.wait()
            if self._scratch:
                shutil.rmtree(self._scratch, ignore_errors=True)


class ProcessPool(Generic[State]):
    """Workers that each call `serve(channel)` of the named module. One thread at a time may use a pool.

    With `environment`, which makes a worker's, each is isolated: it skips `site`, has a temporary folder of its own,
    and prints to a file. Without, it shares this process's environment and output.
    """

    def __init__(self, module: str, environment: Callable[[], Mapping[str, str]] | None = None) -> None:
        self._module, self._environment = module, environment
        self.workers: list[Worker[State]] = []

    def start(self, state: State) -> Worker[State]:
        """Raises OSError."""
        self.workers.append(Worker(self._module, self._environment() if self._environment else None, state))
        return self.workers[-1]

    def hear(self, workers: list[Worker[State]], *, wait: bool = True) -> list[tuple[Worker[State], object]]:
        """Return a message, `Died` or `Overdue` for each of the workers that has one."""
        left = min((worker.deadline for worker in workers), default=0) - time.monotonic()
        ready = _readable(workers, min(max(left, 0), 3600) if wait else 0)
        now = time.monotonic()
        due = [worker for worker in workers if worker.channel.incoming in ready or worker.deadline <= now]
        return [(worker, worker.receive() if worker.channel.incoming in ready else Overdue()) for worker in due]

    def stop(self, workers: Iterable[Worker[State]]) -> None:
        """Kill workers, with whatever they have started."""
        workers = list(workers)
        for worker in workers:
            worker.kill()
        for worker in workers:
            self.workers.remove(worker)
            worker.release()

    def retire(self, workers: Iterable[Worker[State]]) -> None:
        """Let idle workers leave by themselves, so that a tool such as compute-sanitizer sees an orderly end."""
        workers = list(workers)
        try:
            for worker in workers:
                with suppress(BrokenPipeError):
                    worker.channel.send_end()
            for worker in workers:
                _readable([worker], _PARTING_SECONDS)
        finally:
            self.stop(workers)


def _readable(workers: Iterable[Worker[State]], seconds: float) -> set[int]:
    poll = select.poll()
    for worker in workers:
        poll.register(worker.channel.incoming, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll(1000 * seconds)}


def _past_standard_streams(descriptor: int) -> int:
    """In a process whose own streams are closed, a pipe may get a number that the worker's streams will replace."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    os.close(descriptor)
    return moved
