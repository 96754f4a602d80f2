"""Times the variants of a group at one shape. This runs in a worker."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import rtcbuild
from rtcbuild.checking.cases import Case
from rtcbuild.checking.images import BuiltGroup, GroupImage
from rtcbuild.checking.prepared import PreparedCall
from rtcbuild.checking.workers import Gpu

_WARM_UP_ROUNDS = 2
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 25
_ENOUGH_SECONDS = 2
# Filling this much takes longer than the host needs to queue a launch, so the host's time is not measured.
_LEAST_FLUSH_BYTES = 256 << 20


@dataclass(frozen=True)
class TimingJob:
    """The job that reports each image's median time, in microseconds."""

    built: BuiltGroup
    case: Case
    images: Sequence[GroupImage]
    seed: int

    def run(self, gpu: Gpu) -> Iterator[list[float]]:
        call = PreparedCall(self.built, self.case, self.seed, guard_bytes=0)
        with gpu.turn():
            call.allocate()
            call.restore()
            stopwatch = _Stopwatch()
        launches = [call.launcher(image) for image in self.images]
        times: list[list[float]] = [[] for _ in launches]
        with gpu.turn(self.case.name, alone=True):
            started = time.monotonic()
            # Each round takes in every variant, so that a drifting clock treats them alike.
            for number in range(-_WARM_UP_ROUNDS, _MOST_ROUNDS):
                if number >= _FEWEST_ROUNDS and time.monotonic() - started > _ENOUGH_SECONDS:
                    break
                for launch, taken in zip(launches, times, strict=True):
                    gpu.extend()
                    call.restore("inout")
                    taken.append(stopwatch.microseconds(launch))
        yield [statistics.median(taken[_WARM_UP_ROUNDS:]) for taken in times]


class _Stopwatch:
    def __init__(self) -> None:
        device = rtcbuild.Device()
        self._flush = rtcbuild.DeviceArray((max(2 * device.l2_bytes, _LEAST_FLUSH_BYTES),), "uint8")
        self._start, self._stop = device.event(), device.event()

    def microseconds(self, launch: Callable[[], object]) -> float:
        """Time one launch, which finds nothing of its own in the L2 cache."""
        self._flush.fill_bytes(0)
        self._start.record()
        launch()
        self._stop.record()
        return 1000 * float(self._start.elapsed_ms(self._stop))
