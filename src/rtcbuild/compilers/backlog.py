"""Tasks that wait for a worker, and which of them it should take."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.jobs import Job
from rtcbuild.compilers.precompiled import leading_includes

# Equal for tasks that can share a precompiled header, and None for a task that wants none.
Headers = tuple[object, ...] | None
_LOOK_AHEAD = 128


@dataclass(frozen=True)
class Task:
    """A job for a compiler. To have its leading headers precompiled, give a digest of the project's as `pch`."""

    key: Any  # The caller's own. It stays in this process.
    compiler: Compiler
    job: Job
    pch: str | None = None


class Backlog:
    """A precompiled header serves only the process that made it, so a worker keeps to one for as long as it can."""

    def __init__(self, tasks: Iterable[Task], jobs: int) -> None:
        self._source = iter(tasks)
        self._limit = max(_LOOK_AHEAD, 2 * jobs)
        self._groups: dict[Headers, deque[Task]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._groups.values()))

    def count(self, headers: Headers) -> int:
        return len(self._groups.get(headers, ()))

    def refill(self) -> bool:
        """Look ahead, but not past a task that any worker can do as well. Say whether there is a task."""
        while None not in self._groups and len(self) < self._limit and (task := next(self._source, None)):
            self._groups.setdefault(_headers(task), deque()).append(task)
        return bool(self._groups)

    def take(self, own: Headers, others: Sequence[Headers]) -> tuple[Task, Headers]:
        """Return a task with the worker's own headers, or else from the group that has the most left per worker."""
        if own not in self._groups:
            own = max(self._groups, key=lambda headers: self.count(headers) / (1 + others.count(headers)))
        task = self._groups[own].popleft()
        if not self._groups[own]:
            del self._groups[own]
        return task, own


def _headers(task: Task) -> Headers:
    job = task.job
    if task.pch is None or task.compiler.name != "nvrtc":
        return None
    return task.pch, task.compiler.path, job.target, job.name, job.options, leading_includes(job.source)
