"""Get a module for each unit: from the cache where it is there, else from a compiler."""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rtcbuild.builder import joining, messages
from rtcbuild.builder.cache import Cache, seal, unseal
from rtcbuild.builder.keep import Keeper
from rtcbuild.builder.seams import Executor, Listener, SharedCache
from rtcbuild.builder.spool import Spool
from rtcbuild.builder.units import Unit
from rtcbuild.compilers import Outcome, Task
from rtcbuild.compilers.diagnostics import CompileFailure, CompilerCrash
from rtcbuild.compilers.jobs import Module

# A cache entry is a line of JSON and then the code, or else this: the unit's entries are to be compiled one by one.
_APART = b"apart"
_POLL_SECONDS = 0.05
# How long to wait for another build that shows no progress. It may be suspended, and doing its work is harmless.
_PATIENCE_SECONDS = 10.0
# Each lock is an open file, of which a process may usually have 1,024, and a cluster takes more tasks than that.
_MOST_LOCKS = 256


@dataclass(frozen=True, eq=False)
class Compiled:
    """A finished unit. `module` is without its code, which `read` gives: a large build's would not fit in memory."""

    unit: Unit
    module: Module
    read: Callable[[], bytes]
    cached: bool


@dataclass(frozen=True, kw_only=True)
class Workshop:
    """What compiling works with."""

    executor: Executor
    cache: Cache
    spool: Spool
    listener: Listener
    shared: SharedCache | None = None
    keeper: Keeper | None = None


def compile_units(units: Sequence[Unit], workshop: Workshop) -> list[Compiled]:
    """Return the finished units, in order; one that had to be taken apart gives several. Raises CompileError."""
    run = _Run(workshop)
    try:
        run.finish(units)
    finally:
        run.release_all()
    return [compiled for unit in units for compiled in run.results(unit)]


class _Run:
    def __init__(self, workshop: Workshop) -> None:
        self._shop = workshop
        self._done: dict[str, tuple[Module, Callable[[], bytes], bool]] = {}
        self._apart: set[str] = set()
        self._failed_together: list[Unit] = []
        self._images: dict[str, int] = {}  # For each unfinished key, how many images wait for it.
        self._ready: deque[Unit] = deque()
        self._elsewhere: list[Unit] = []  # Another build is compiling these.
        self._claims: dict[str, Callable[[], None]] = {}
        self._last_progress = time.monotonic()
        self._announced = False
        self._changed: set[str] = set()  # Files that were edited during the build.

    def finish(self, units: Sequence[Unit]) -> None:
        # The longest go first, so that no core is left alone with one at the end.
        self._want(sorted(units, key=lambda unit: -len(unit.job.entries)))
        if self._shop.shared is not None:
            self._exchange(self._shop.shared)
        if self._ready:
            compilers = sorted({unit.compiler.description for unit in self._ready})
            self._shop.listener.compiling(sum(self._images.values()), compilers)
            self._announced = True
        while self._ready:
            for outcome in self._shop.executor.run(self._tasks()):
                self._take(outcome)
            if not self._ready and self._elsewhere:
                time.sleep(_POLL_SECONDS)
                self._ready.extend(self._elsewhere)
                self._elsewhere.clear()
        # Only now is it clear that sharing a compile was the fault, and not something passing, such as a full disk.
        for unit in self._failed_together:
            self._store(unit, _APART)

    def results(self, unit: Unit) -> list[Compiled]:
        if unit.key in self._apart:
            return [compiled for part in unit.apart() for compiled in self.results(part)]
        return [Compiled(unit, *self._done[unit.key])]

    def release_all(self) -> None:
        while self._claims:
            self._claims.popitem()[1]()

    def _want(self, units: Sequence[Unit]) -> None:
        """Put units at the front of the queue, unless the cache has them."""
        for unit in reversed(units):
            if unit.key in self._images:
                self._images[unit.key] += len(unit.members)
            elif unit.key in self._apart:
                self._want(unit.apart())
            elif unit.key not in self._done:
                self._images[unit.key] = len(unit.members)
                if not self._load(unit):
                    self._ready.appendleft(unit)

    def _load(self, unit: Unit) -> bool:
        value = self._shop.cache.get(unit.key)
        if value is not None:
            self._accept(unit, value, cached=True)
        return value is not None

    def _exchange(self, shared: SharedCache) -> None:
        """Offer the shared cache what the local one had, and ask it for the rest."""
        shared.top_up([*self._done, *self._apart], self._sealed)
        asked: set[str] = set()
        while missing := {unit.key: unit for unit in self._ready if unit.key not in asked}:
            asked.update(missing)
            damaged = 0
            for key, sealed in shared.fetch(list(missing)):
                if (value := unseal(key, sealed)) is None:
                    damaged += 1
                else:
                    self._shop.cache.put(key, value)
                    self._accept(missing[key], value, cached=True)
            self._ready = deque(unit for unit in self._ready if unit.key in self._images)
            if damaged:
                self._shop.listener.warning(f"the shared cache gave {damaged} damaged entries; compiling them here")

    def _sealed(self, key: str) -> bytes | None:
        value = self._shop.cache.get(key)
        return None if value is None else seal(key, value)

    def _tasks(self) -> Iterator[Task]:
        while self._ready:
            unit = self._ready.popleft()
            unlocked = len(self._claims) >= _MOST_LOCKS
            if not unlocked and (release := self._shop.cache.claim(unit.key)):
                self._claims[unit.key] = release
            if self._load(unit):  # Another build finished it meanwhile.
                continue
            if unlocked or unit.key in self._claims or time.monotonic() - self._last_progress > _PATIENCE_SECONDS:
                yield Task(unit, unit.compiler, unit.job, unit.reach.digest if unit.reach.heavy else None)
            else:
                self._elsewhere.append(unit)

    def _take(self, outcome: Outcome) -> None:
        unit, module, error = outcome.task.key, outcome.module, outcome.error
        assert isinstance(unit, Unit)
        if module is not None:
            shares_state = bool(unit.shifts) and joining.has_state(module.code)
            value = _APART if shares_state else json.dumps(module.to_json()).encode() + b"\n" + module.code
            self._store(unit, value)
        elif len(unit.job.entries) > 1 and isinstance(error, CompileFailure) and not isinstance(error, CompilerCrash):
            value = _APART  # Alone, each entry either compiles or shows which variant is at fault.
            self._failed_together.append(unit)
        else:
            assert error is not None
            if self._shop.keeper:
                self._shop.keeper.keep(unit, getattr(error, "log", str(error)))
            raise messages.failure(unit, error) from None
        self._accept(unit, value, cached=False)

    def _store(self, unit: Unit, value: bytes) -> None:
        if changed := unit.reach.changed():
            if changed not in self._changed:
                self._changed.add(changed)
                self._shop.listener.warning(f"{changed} changed during the build; build again to take the change in")
            return
        self._shop.cache.put(unit.key, value)
        if self._shop.shared is not None:
            self._shop.shared.offer(unit.key, seal(unit.key, value))

    def _accept(self, unit: Unit, value: bytes, *, cached: bool) -> None:
        if release := self._claims.pop(unit.key, None):
            release()
        images = self._images.pop(unit.key)
        self._last_progress = time.monotonic()
        if value == _APART:
            self._apart.add(unit.key)
            self._want(unit.apart())
            return
        description, _, code = value.partition(b"\n")
        module = Module.from_json(json.loads(description), b"")
        read = partial(self._shop.spool.read, self._shop.spool.add(code), len(code))
        if self._shop.keeper:
            self._shop.keeper.keep(unit, module.log)
        self._done[unit.key] = (replace(module, log=""), read, cached)
        if self._announced:
            self._shop.listener.progress(images)
