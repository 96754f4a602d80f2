"""Tries each image of a subject on each case, and carries on past those that crash."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from rtcbuild.checking.cases import Case, all_cases
from rtcbuild.checking.guards import GUARD_BYTES
from rtcbuild.checking.inputs import ImpossibleCaseError
from rtcbuild.checking.subjects import Entrant, Subject
from rtcbuild.checking.trial import Trial
from rtcbuild.checking.workers import Finished, Gpu, Lost, Workers
from rtcbuild.spec.messages import error


@dataclass(frozen=True)
class Failure:
    case: str
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind} at {self.case}: {self.message}"


@dataclass
class Record:
    """How one image fared."""

    entrant: Entrant
    cases: set[str] = field(default_factory=set)  # Those that it ran, less the ones with no elements.
    failures: list[Failure] = field(default_factory=list)
    objection: str | None = None  # The first reason why it was passed over.
    seconds: float = 0.0

    @property
    def skipped(self) -> str | None:
        """Why nothing is known of it, if nothing is."""
        if self.cases or self.failures:
            return None
        return self.entrant.obstacle or f"it took none of the calls; add a shape that suits it. {self.objection or ''}"


@dataclass(frozen=True)
class Report:
    """How a subject fared. `refused` has the listed shapes that no image would take."""

    subject: Subject
    records: Sequence[Record]
    refused: list[Failure] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return bool(self.refused) or any(record.failures for record in self.records)


@dataclass(frozen=True)
class _Attempt:
    """One image on one case, both by their position."""

    case: int
    entrant: int
    objection: str | None = None
    finding: tuple[str, str] | None = None
    empty: bool = False
    seconds: float = 0.0


@dataclass(frozen=True)
class Examination:
    """The job of making the attempts that are left, which are in order."""

    subject: Subject
    cases: Sequence[Case]
    seed: int
    guard_bytes: int
    left: Sequence[tuple[int, int]]

    def run(self, gpu: Gpu) -> Iterator[_Attempt]:
        for index, case in enumerate(self.cases):
            if entrants := [entrant for position, entrant in self.left if position == index]:
                try:
                    yield from self._attempts(gpu, index, entrants)
                except ImpossibleCaseError as problem:
                    if case.listed:
                        raise error(self.subject.test.at, f"cannot make a call with {case.name}: {problem}") from None

    def _attempts(self, gpu: Gpu, case: int, entrants: Sequence[int]) -> Iterator[_Attempt]:
        trial = Trial(self.subject, self.cases[case], self.seed, self.guard_bytes)
        with gpu.turn():
            trial.allocate()
        for index in entrants:
            entrant, started = self.subject.entrants[index], monotonic()
            with gpu.turn((case, index)):
                objection = trial.objection(entrant)
                after = None if objection else trial.run(entrant)
            finding = None if after is None else trial.judge(after)
            yield _Attempt(case, index, objection, finding, trial.is_empty, monotonic() - started)


class Examiner:
    """Gives examinations to the workers, and gathers their reports."""

    def __init__(self, workers: Workers, seed: int, guard_bytes: int = GUARD_BYTES) -> None:
        self._workers, self._seed, self._guard_bytes = workers, seed, guard_bytes
        self._attempts: dict[int, list[_Attempt]] = {}

    def add(self, subject: Subject, cases: Sequence[Case]) -> None:
        loadable = [index for index, entrant in enumerate(subject.entrants) if not entrant.obstacle]
        left = [(case, entrant) for case in range(len(cases)) for entrant in loadable]
        self._attempts[id(subject)] = []
        self._workers.add(Examination(subject, cases, self._seed, self._guard_bytes, left))

    def hear(self, job: Examination, news: object) -> Report | None:
        """Take in what a job reported. Return its subject's report once that is complete."""
        attempts = self._attempts[id(job.subject)]
        match news:
            case _Attempt():
                attempts.append(news)
            case Lost(label=(case, entrant)):
                attempts.append(_Attempt(case, entrant, finding=(news.kind, news.message)))
                # Each crash costs a new process, so the image gets no second chance.
                left = [pair for pair in job.left if pair > (case, entrant) and pair[1] != entrant]
                self._workers.add(replace(job, left=left), first=True)
            case Finished():
                return _report(job, self._attempts.pop(id(job.subject)))
        return None


def run_tests(workers: Workers, subjects: Sequence[Subject], seed: int, guard_bytes: int) -> Iterator[Report]:
    """Yield a report on each subject as it is finished."""
    examiner = Examiner(workers, seed, guard_bytes)
    for subject in subjects:
        examiner.add(subject, all_cases(subject.group, subject.test))
    for job, news in workers.run():
        assert isinstance(job, Examination)
        if report := examiner.hear(job, news):
            yield report


def _report(job: Examination, attempts: Sequence[_Attempt]) -> Report:
    report = Report(job.subject, [Record(entrant) for entrant in job.subject.entrants])
    for attempt in attempts:
        record, case = report.records[attempt.entrant], job.cases[attempt.case].name
        record.seconds += attempt.seconds
        record.objection = record.objection or attempt.objection
        if not (attempt.objection or attempt.empty):
            record.cases.add(case)
        if attempt.finding:
            record.failures.append(Failure(case, *attempt.finding))
    loadable = sum(not entrant.obstacle for entrant in job.subject.entrants)
    for index, listed in enumerate(job.cases):
        objections = [attempt.objection for attempt in attempts if attempt.case == index and attempt.objection]
        if listed.listed and objections and len(objections) == loadable:
            report.refused.append(Failure(listed.name, "refused", objections[0]))
    return report
