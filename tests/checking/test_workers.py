"""Workers share the GPU, except in a turn that asks to be alone."""

import time
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations

from rtcbuild.checking.workers import Finished, Workers


@dataclass(frozen=True)
class Turns:
    alone: bool
    count: int

    def run(self, gpu):
        for _ in range(self.count):
            with gpu.turn("turn", alone=self.alone):
                start = time.monotonic()
                time.sleep(0.02)
                stop = time.monotonic()
            yield start, stop


@dataclass(frozen=True)
class LongTurn:
    def run(self, gpu):
        with gpu.turn("turn"):
            for _ in range(12):
                time.sleep(0.2)
                gpu.extend()
        yield "done"


def test_only_shared_turns_overlap():
    with closing(Workers(3, timeout=60)) as workers:
        for _ in range(3):
            workers.add(Turns(False, count=0))
        assert len(list(workers.run())) == 3  # All are now started.
        for alone in (False, False, True):
            workers.add(Turns(alone, count=25))
        turns = [(job.alone, *news) for job, news in workers.run() if not isinstance(news, Finished)]
    overlaps = {(a[0], b[0]) for a, b in combinations(turns, 2) if a[1] < b[2] and b[1] < a[2]}
    assert overlaps == {(False, False)}
    assert len(turns) == 75


def test_an_extended_turn_outlasts_the_timeout():
    with closing(Workers(1, timeout=2)) as workers:
        workers.add(LongTurn())
        assert [news for _, news in workers.run()] == ["done", Finished()]
