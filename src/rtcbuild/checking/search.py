"""Checks and times the variants that the tuning file lacks results for, and saves each winner as it is found."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rtcbuild.checking.cases import Case, all_cases, extent, listed_cases
from rtcbuild.checking.images import BuiltGroup, GroupImage
from rtcbuild.checking.session import Session
from rtcbuild.checking.suite import Checker, CheckJob, Failure, GroupResult
from rtcbuild.checking.timing import TimingJob
from rtcbuild.checking.workers import Lost
from rtcbuild.lower import Interface
from rtcbuild.runtime.targets import Target, describe_capability
from rtcbuild.spec.model import Spec
from rtcbuild.tuning.apply import Freshness
from rtcbuild.tuning.file import read_results, tuning_path, write_results
from rtcbuild.tuning.results import Result, Winner, with_ranges

# The first variant listed wins if it is this close to the fastest. Noise then neither churns the file nor keeps
# variants from being pruned.
_TIE = 1.01


@dataclass(frozen=True)
class Dropped:
    """A variant that may not win at any shape, because it failed a check."""

    image: GroupImage
    failure: Failure


@dataclass(frozen=True)
class Decision:
    """The outcome at one shape: a winner, or else why there is none. `times` is empty for an earlier run's winner."""

    built: BuiltGroup
    case: Case
    winner: Winner | None
    times: Sequence[float] = ()
    problem: str = ""


class Search:
    """One run of `rtcbuild tune`. `force` measures again what the file already has."""

    def __init__(self, spec: Spec, session: Session, seed: int, *, force: bool) -> None:
        self._spec, self._session, self._seed = spec, session, seed
        self._freshness = Freshness(spec)
        self._earlier = () if force else self._read()
        self.built_groups = [one for one in map(_preferred_only, session.built_groups) if len(one.images) > 1]
        self.shapes = sum(len(_shapes(built)) for built in self.built_groups)
        self._results = {id(built): self._start(built) for built in self.built_groups}

    def run(self) -> Iterator[Dropped | Decision]:
        workers = self._session.workers
        checker = Checker(workers, self._seed)
        self._save()
        for built in self.built_groups:
            for case in _shapes(built):
                if winner := self._winner(built, case):
                    yield Decision(built, case, winner)
            if missing := self._missing(built):
                # The test's cases too, because a winner serves a whole range of sizes.
                cases = {case.name: case for case in (*all_cases(built.group, built.test), *missing)}
                checker.add(built, list(cases.values()))
        for job, news in workers.run():
            if isinstance(job, CheckJob):
                if report := checker.receive(job, news):
                    yield from self._start_timing(report)
            elif isinstance(job, TimingJob) and isinstance(news, Lost):
                yield Decision(job.built, job.case, None, problem=f"{news.kind} while timing: {news.message}")
            elif isinstance(job, TimingJob) and isinstance(news, list):
                yield self._decide(job, news)

    def _start(self, built: BuiltGroup) -> Result:
        """Return the group's result, with those earlier winners that still count."""
        group, hardware = built.group, self._session.hardware
        target = max((Target(image.target) for image in built.images), key=lambda t: (t.kind != "ptx", t.cc))
        result = Result(
            gpu=hardware.name,
            capability=describe_capability(hardware.capability),
            kernel=group.kernel.name,
            axes=group.axes,
            target=target.name,
            fingerprint=self._freshness.fingerprint(group.kernel.name, group.axes, target) or "",
            winners=(),
        )
        for earlier in self._earlier:
            if result.replaces(earlier) and (earlier.target, earlier.fingerprint) == (target.name, result.fingerprint):
                wanted = [_sizes(built, case) for case in _shapes(built)]
                winners = tuple(winner for winner in earlier.winners if winner.shape in wanted)
                return earlier if winners == earlier.winners else _with_winners(result, built, winners)
        return result

    def _winner(self, built: BuiltGroup, case: Case) -> Winner | None:
        sizes = _sizes(built, case)
        return next((winner for winner in self._results[id(built)].winners if winner.shape == sizes), None)

    def _missing(self, built: BuiltGroup) -> list[Case]:
        return [case for case in _shapes(built) if not self._winner(built, case)]

    def _start_timing(self, report: GroupResult) -> Iterator[Dropped | Decision]:
        built = report.built
        yield from (Dropped(record.image, record.failures[0]) for record in report.records if record.failures)
        for case in self._missing(built):
            if sound := [one.image for one in report.records if case.name in one.cases and not one.failures]:
                # Ahead of the other checks, so that an interruption loses little.
                self._session.workers.add(TimingJob(built, case, sound, self._seed), first=True)
            else:
                refusals = (failure.message for failure in report.refused if failure.case == case.name)
                yield Decision(built, case, None, problem=next(refusals, "no variant ran it and passed its checks"))

    def _decide(self, job: TimingJob, times: Sequence[float]) -> Decision:
        built = job.built
        image, taken = next(pair for pair in zip(job.images, times, strict=True) if pair[1] <= _TIE * min(times))
        choice = {axis: label for axis, label in image.labels.items() if axis not in built.group.axes}
        winner = Winner(choice=choice, shape=_sizes(built, job.case), microseconds=round(taken, 1))
        result = self._results[id(built)]
        self._results[id(built)] = _with_winners(result, built, [*result.winners, winner])
        self._save()
        return Decision(built, job.case, winner, times)

    def _read(self) -> tuple[Result, ...]:
        return read_results(tuning_path(self._spec))

    def _save(self) -> None:
        """Merge into the file as it is now, which a run on another kind of GPU may have added to."""
        before = self._read()
        ours = [result for result in self._results.values() if result.winners]
        kept = [old for old in before if not (any(new.replaces(old) for new in ours) or self._is_orphan(old))]
        names = [kernel.name for kernel in self._spec.kernels]
        merged = sorted(
            [*kept, *ours],
            key=lambda one: (one.gpu, names.index(one.kernel) if one.kernel in names else -1, str(dict(one.axes))),
        )
        if merged != list(before):
            write_results(tuning_path(self._spec), merged)

    def _is_orphan(self, result: Result) -> bool:
        """Say whether this is a result for this GPU that no run could renew, so that it would be stale for ever."""
        if result.gpu != self._session.hardware.name or any(new.replaces(result) for new in self._results.values()):
            return False
        chosen = {built.group.kernel.name for built in self._session.built_groups} | self._session.left_out.keys()
        gone = all(kernel.name != result.kernel for kernel in self._spec.kernels)
        return gone or (result.kernel in chosen and not self._freshness.is_fresh(result))


def _preferred_only(built: BuiltGroup) -> BuiltGroup:
    return replace(built, images=tuple(image for image in built.images if image.preferred))


def _shapes(built: BuiltGroup) -> list[Case]:
    """Return the cases to time: one for each set of sizes, since sizes are all that a launch chooses by."""
    group, test = built.group, built.test
    cases = listed_cases(group, test, test.tune_shapes) or listed_cases(group, test, test.shapes)
    unique: dict[tuple[int, ...], Case] = {}
    for case in cases or listed_cases(group, test, [{}]):
        unique.setdefault(tuple(_sizes(built, case).values()), case)
    return list(unique.values())


def _sizes(built: BuiltGroup, case: Case) -> Mapping[str, int]:
    return {name: extent(case.sizes[name]) for name in Interface(built.group.kernel).dimensions}


def _with_winners(result: Result, built: BuiltGroup, winners: Sequence[Winner]) -> Result:
    # The innermost dimension first, because it has the most say in which variant is fastest.
    return replace(result, winners=with_ranges(winners, Interface(built.group.kernel).dimensions[::-1]))
