"""A worker process: compiles the jobs that its pool sends, and never outlives it."""

from __future__ import annotations

import os
import pickle
import resource
import select
import signal
import threading
from contextlib import suppress

from rtcbuild.compilers.driver import compile_job, load
from rtcbuild.runtime.errors import CompileError


def serve(requests: int, replies: int, parent: int, scratch: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash would leave its dump among the project's files.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w", encoding="ascii") as score:
        score.write("500")  # When memory runs out, the kernel should take a worker and spare the build.
    for descriptor in (requests, replies):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_watch, args=(requests, parent, scratch), daemon=True).start()
    # The pipes are never closed here: they close as the process ends, when it has said all that it has to say.
    incoming, outgoing = os.fdopen(requests, "rb", closefd=False), os.fdopen(replies, "wb", closefd=False)
    with suppress(EOFError, BrokenPipeError):
        while True:
            compiler, job, pch = pickle.load(incoming)
            if job is None:
                with suppress(CompileError):  # The first job will meet it again, and report it.
                    load(compiler)
                continue
            try:
                reply = compile_job(compiler, job, pch)
            except CompileError as error:
                reply = error
            pickle.dump(reply, outgoing)
            outgoing.flush()
    _leave(scratch)


def _watch(requests: int, parent: int, scratch: str) -> None:
    """Notice, even in the middle of a compile, that the pool's process has gone."""
    hang_up = select.poll()
    hang_up.register(requests, 0)
    # A process that the parent forked can hold the pipe open, hence the second test.
    while not hang_up.poll(500) and os.getppid() == parent:
        pass
    _leave(scratch)


def _leave(scratch: str) -> None:
    import shutil  # Slow to import, and a worker is usually killed before it gets here.

    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # The worker leads a process group, which has nvcc and its children.
