"""What every worker process runs: it serves its pool, and never outlives it."""

from __future__ import annotations

import importlib
import os
import resource
import select
import signal
import threading
from contextlib import suppress

from rtcbuild.processes.channel import Channel


def main(module: str, requests: str, replies: str, parent: str, scratch: str) -> None:
    """Call the module's `serve` with the channel. The arguments come from the command line."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash would leave its dump among the project's files.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w", encoding="ascii") as score:
        score.write("500")  # When memory runs out, the kernel should take a worker and spare the command.
    for descriptor in (requests, replies):
        os.set_inheritable(int(descriptor), False)
    threading.Thread(target=_watch, args=(int(requests), int(parent), scratch), daemon=True).start()
    # The pipes are never closed here: they close as the process ends, when it has said all that it has to say.
    with suppress(EOFError, BrokenPipeError):
        importlib.import_module(module).serve(Channel(int(requests), int(replies)))
    _remove(scratch)


def _watch(requests: int, parent: int, scratch: str) -> None:
    """Notice, even in the middle of a compile or a kernel that hangs, that the pool's process has gone."""
    hang_up = select.poll()
    hang_up.register(requests, 0)
    # A process that the parent forked can hold the pipe open, hence the second test.
    while not hang_up.poll(500) and os.getppid() == parent:
        pass
    _remove(scratch)
    os.killpg(0, signal.SIGKILL)  # The worker leads a process group, which has whatever it started, such as nvcc.


def _remove(scratch: str) -> None:
    import shutil  # Slow to import, and a worker is usually killed before it gets here.

    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
