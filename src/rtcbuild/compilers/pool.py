"""Run compiles in worker processes.

Threads would not do: the compilers hold locks, and can crash or hang. `multiprocessing` would not do either: it forks
a process that may have CUDA in it, or imports the user's main module, and it cannot tell which job killed a worker.
"""

from __future__ import annotations

import fcntl
import os
import pickle
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rtcbuild.compilers.backlog import Backlog, Headers, Task
from rtcbuild.compilers.capacity import default_jobs
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompilerCrash
from rtcbuild.compilers.environment import clean_environment
from rtcbuild.compilers.jobs import Module
from rtcbuild.runtime.errors import CompileError

_START = (
    "import sys; sys.path[:] = sys.argv[5:]; from rtcbuild.compilers.worker import serve;"
    " serve(*map(int, sys.argv[1:4]), sys.argv[4])"
)


@dataclass(frozen=True)
class Outcome:
    """A finished task, with either its module or its error."""

    task: Task
    module: Module | None
    error: CompileError | None
    seconds: float


class Pool:
    """Up to `jobs` worker processes, started as they are needed. One thread at a time may use a pool."""

    def __init__(self, jobs: int | None = None, timeout: float | None = 600.0) -> None:
        self.jobs = max(1, jobs or default_jobs())
        self.timeout = timeout
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, tuple[Task, float]] = {}

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def prepare(self, compiler: Compiler, count: int) -> None:
        """Have up to `count` workers start and load a compiler, while the caller is still making their tasks."""
        while len(self._idle) < min(count, self.jobs):
            self._idle.append(worker := _Worker())
            worker.send((compiler, None, None))

    def run(self, tasks: Iterable[Task], meanwhile: Callable[[], bool] = lambda: False) -> Iterator[Outcome]:
        """Yield an outcome for each task as it finishes. Tasks are taken as there is room for them.

        In place of waiting it calls `meanwhile`, which says whether it did anything. `tasks` may then have more.
        """
        waiting, finished = Backlog(tasks, self.jobs), deque[Outcome]()
        try:
            while True:
                # Workers get their next task before the caller gets a result, so they do not wait on the caller.
                while len(self._busy) < self.jobs and len(finished) <= 2 * self.jobs and waiting.refill():
                    self._start(waiting)
                if finished:
                    yield finished.popleft()
                elif not self._busy:
                    return
                finished += self._collect(wait=not finished and not meanwhile())
        finally:
            self._stop(list(self._busy))

    def interrupt(self) -> None:
        """Kill the busy workers, whose tasks then fail. Any thread may call this."""
        for worker in list(self._busy):
            worker.kill()

    def dismiss(self) -> None:
        """Kill the idle workers, and leave it to `close` to wait for them: a process takes a while to end."""
        for worker in self._idle:
            worker.kill()

    def close(self) -> None:
        """Kill every worker, with whatever it has started."""
        self._stop([*self._busy, *self._idle])

    def _start(self, waiting: Backlog) -> None:
        self._stop([worker for worker in self._idle if not worker.usable()])
        if not self._idle:
            self._idle.append(_Worker())
        worker = max(reversed(self._idle), key=lambda worker: waiting.count(worker.headers))
        task, headers = waiting.take(worker.headers, [other.headers for other in self._busy])
        # Precompiling makes the first compile slower, so it waits until a second is in sight.
        pays = headers == worker.headers or (waiting.count(headers) and len(waiting) >= self.jobs - len(self._busy))
        worker.headers = headers or worker.headers
        self._busy[worker] = (task, time.monotonic())
        self._idle.remove(worker)
        worker.send((task.compiler, task.job, task.pch if pays else None))

    def _collect(self, *, wait: bool) -> list[Outcome]:
        if not self._busy:
            return []
        poll = select.poll()
        for worker in self._busy:
            poll.register(worker.replies, select.POLLIN)
        limit = self.timeout or float("inf")
        left = min(started for _, started in self._busy.values()) + limit - time.monotonic()
        ready = dict(poll.poll(1000 * min(max(left, 0), 3600) if wait else 0))
        outcomes, now = [], time.monotonic()
        for worker, (task, started) in list(self._busy.items()):
            if worker.replies.fileno() in ready:
                reply = worker.receive(task.compiler)
            elif now - started >= limit:
                text = f"{task.compiler.description} did not finish in {limit:g} seconds"
                reply = CompilerCrash.saying(text, advice="If it needs longer, raise --timeout.")
            else:
                continue
            if isinstance(reply, CompileError):  # A library that has failed may be left in any state.
                self._stop([worker])
            else:
                self._idle.append(worker)
                del self._busy[worker]
            module, error = (reply, None) if isinstance(reply, Module) else (None, reply)
            outcomes.append(Outcome(task, module, error, now - started))
        return outcomes

    def _stop(self, workers: list[_Worker]) -> None:
        for worker in workers:
            worker.kill()
        for worker in workers:
            self._busy.pop(worker, None)
            if worker in self._idle:
                self._idle.remove(worker)
            worker.release()


def _past_standard_streams(descriptor: int) -> int:
    """In a process whose own streams are closed, a pipe may get a number that the worker's streams will replace."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    os.close(descriptor)
    return moved


class _Worker:
    """A process that leads its own session, so that Ctrl-C reaches only the pool, and one signal ends all of it."""

    def __init__(self) -> None:
        self.headers: Headers = None  # Those that it last compiled for a task with `pch`.
        self._parent = os.getpid()
        try:
            self._scratch = tempfile.mkdtemp(prefix="rtcbuild-")
            self._process = self._spawn()
        except OSError as error:
            raise CompileError(f"cannot start a compiler process: {error}; try fewer jobs, or another TMPDIR") from None

    def _spawn(self) -> subprocess.Popen[bytes]:
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        their_requests, their_replies = _past_standard_streams(their_requests), _past_standard_streams(their_replies)
        with suppress(OSError, AttributeError):  # So that sending a long source need not wait for the worker to start.
            fcntl.fcntl(requests, fcntl.F_SETPIPE_SZ, 1 << 18)
        self._requests, self.replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        # Without `site` it starts in half the time. The package's own folder is for editable installs.
        path = [str(Path(__file__).parents[2]), *(os.path.abspath(entry) for entry in sys.path if entry)]
        flags = ["-S", "-Xutf8"] if sys.getfilesystemencoding() in ("ascii", "utf-8") else ["-S"]
        arguments = [str(their_requests), str(their_replies), str(self._parent), self._scratch, *path[1:], path[0]]
        try:
            with open(os.path.join(self._scratch, "output"), "wb") as output:
                return subprocess.Popen(
                    [sys.executable, *flags, "-c", _START, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=(their_requests, their_replies),
                    env={**clean_environment(), "TMPDIR": self._scratch},
                    start_new_session=True,
                )
        finally:
            os.close(their_requests)
            os.close(their_replies)

    def usable(self) -> bool:
        """An idle worker may have been killed, or belong to the process that this one was forked from."""
        poll = select.poll()
        poll.register(self.replies, select.POLLIN)
        return self._parent == os.getpid() and not poll.poll(0)

    def send(self, request: object) -> None:
        with suppress(BrokenPipeError):  # `receive` will find that it died.
            pickle.dump(request, self._requests)
            self._requests.flush()

    def receive(self, compiler: Compiler) -> Module | CompileError:
        try:
            reply: Module | CompileError = pickle.load(self.replies)
        except (EOFError, pickle.UnpicklingError):
            self.kill()
            status, output = self._process.wait(), ""
            with suppress(OSError):
                output = Path(self._scratch, "output").read_text("utf-8", "replace")
            return CompilerCrash.from_status(compiler.description, status, output)
        return reply

    def kill(self) -> None:
        # Until the process is waited for, its number cannot go to another.
        if self._parent == os.getpid() and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def release(self) -> None:
        for pipe in (self._requests, self.replies):
            with suppress(OSError):
                pipe.close()
        if self._parent == os.getpid():
            self._process.wait()
            shutil.rmtree(self._scratch, ignore_errors=True)
