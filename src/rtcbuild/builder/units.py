"""Decide which images are compiled together.

The grouping shows in the bundle's bytes, so it depends on the kernel alone: never on the job count, the cache, the
other kernels or the other targets.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from rtcbuild import lower
from rtcbuild.builder import joining, line_marks
from rtcbuild.builder.headers import Reach, Scanner
from rtcbuild.builder.member_names import likely_names
from rtcbuild.compilers import Compiler
from rtcbuild.compilers.jobs import Entry, Job
from rtcbuild.compilers.options import relative
from rtcbuild.plan import Variant
from rtcbuild.render import Rendered, Renderer
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.model import Spec
from rtcbuild.text import cxx

# Longer runs save little more, leave cores idle, and make a first launch load more code.
_ENTRIES_PER_COMPILE = 8
# A kernel with fewer variants is quick to build anyway, and each of its images stays a cache entry of its own.
_LEAST_TO_JOIN = 16
# With more text than this the kernel's own work outweighs starting the compiler, and cores are better spent apart.
_SMALL_BYTES = 32 << 10
_LINE_OPTION = re.compile(r"(?<![\w-])(-G|-g|--?device-debug|--?lineinfo|--?generate-line-info)\b")
_LINK_OPTION = re.compile(r"--?(rdc|relocatable-device-code|dc|device-c|dlto|dlink-time-opt)\b")


@dataclass(frozen=True, eq=False)
class Member:
    """An image to be made, and the job that would make it alone."""

    variant: Variant
    rendered: Rendered
    job: Job

    @property
    def name(self) -> str:
        return f"{self.variant.name} for {self.job.target}"


@dataclass(frozen=True, eq=False)
class Unit:
    """One compile. Member `i` is the job's entry `positions[i]`; in a joined source its lines moved by `shifts[i]`."""

    job: Job
    compiler: Compiler
    reach: Reach
    members: tuple[Member, ...]
    positions: tuple[int, ...]
    shifts: tuple[int, ...] = ()

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """Everything that decides the result. It gives both the cache key and the reason for a miss."""
        job = self.job
        return {
            "compiler": [self.compiler.description, self.compiler.identity],
            "target": job.target.name,
            "options": [*job.options, *["--debug"] * job.debug, *["--lineinfo"] * job.lineinfo],
            "include_dirs": [relative(path, job.root) for path in job.include_dirs],
            "link": [relative(path, job.root) for path in job.link],
            "headers": self.reach.digest,
            "name": job.name,
            "source": digest(job.source),
            "entries": digest(repr(job.entries)),
            # Line information names the project's folder, so another project's would lead a debugger astray.
            "folder": digest(str(job.root)) if _names_folder(job) else None,
        }

    @cached_property
    def key(self) -> str:
        return digest(json.dumps(self.recipe))

    def apart(self) -> list[Unit]:
        """Return a unit for each entry."""
        members: dict[int, list[Member]] = {}
        for member, position in zip(self.members, self.positions, strict=True):
            members.setdefault(position, []).append(member)
        return [
            Unit(same[0].job, self.compiler, self.reach, tuple(same), (0,) * len(same)) for same in members.values()
        ]


class Grouper:
    """Renders variants and groups their images into units. It reads each file once, so it serves one build."""

    def __init__(self, spec: Spec, *, debug: bool = False, lineinfo: bool = False) -> None:
        self._root = spec.path.parent
        self._debug = debug
        self._lineinfo = lineinfo
        self._renderer = Renderer(spec)
        self._scanner = Scanner()
        self._header_names = cache(lambda reach: likely_names(reach.texts()))
        self._words: dict[tuple[str, Reach, tuple[str, ...]], frozenset[str]] = {}

    def units(self, variants: Sequence[Variant], compilers: Mapping[Target, Compiler]) -> list[Unit]:
        """Return the units for variants of one kernel."""
        by_target: dict[Target, dict[tuple[object, ...], list[Member]]] = {}
        for variant in variants:
            for target in variant.targets:
                member = self._member(variant, target, compilers[target])
                job = member.job
                by_target.setdefault(target, {}).setdefault((job.source, job.name, job.options), []).append(member)
        cuts: dict[tuple[str, str], joining.Cut | None] = {}
        units = []
        for target, sources in by_target.items():
            shared = [unit for members in sources.values() for unit in self._share(members, compilers[target])]
            units += self._join(shared, cuts)
        return units

    def _member(self, variant: Variant, target: Target, compiler: Compiler) -> Member:
        rendered = self._renderer.render(variant, target)
        job = Job(
            source=line_marks.marked(rendered) if self._debug or self._lineinfo else rendered.source,
            name=rendered.name,
            root=self._root,
            target=target,
            entries=(lower.entry(variant.kernel, rendered.entry, rendered.sizeof),),
            options=tuple(rendered.options),
            include_dirs=variant.kernel.include_dirs,
            link=variant.kernel.link,
            debug=self._debug,
            lineinfo=self._lineinfo,
        )
        if job.entries[0].members:
            names = likely_names([job.source], self._header_names(self._scanner.reach(job, compiler)))
            job = replace(job, entries=(replace(job.entries[0], member_names=names),))
        return Member(variant, rendered, job)

    def _share(self, members: list[Member], compiler: Compiler) -> Iterator[Unit]:
        """Compile members that have the same source together."""
        first = members[0].job
        reach = self._scanner.reach(first, compiler)
        by_entry: dict[Entry, list[Member]] = {}
        for member in members:
            by_entry.setdefault(member.job.entries[0], []).append(member)
        entries = list(by_entry)
        for start in range(0, len(entries), _ENTRIES_PER_COMPILE):
            run = tuple(entries[start : start + _ENTRIES_PER_COMPILE])
            placed = [(member, position) for position, entry in enumerate(run) for member in by_entry[entry]]
            job = first if run == first.entries else replace(first, entries=run)
            yield Unit(job, compiler, reach, tuple(m for m, _ in placed), tuple(p for _, p in placed))

    def _join(self, units: list[Unit], cuts: dict[tuple[str, str], joining.Cut | None]) -> list[Unit]:
        if len(units) < _LEAST_TO_JOIN:
            return units
        runs: list[list[tuple[Unit, joining.Cut | None]]] = []
        open_runs: dict[object, list[tuple[Unit, joining.Cut | None]]] = {}
        for unit in units:
            part = self._cut(unit, cuts)
            family = _family(unit, part) if part else unit
            run = open_runs.get(family)
            full = run is not None and len(run) == _ENTRIES_PER_COMPILE
            if run is None or full or any(other.job.entries == unit.job.entries for other, _ in run):
                runs.append(run := [])
                open_runs[family] = run
            run.append((unit, part))
        return [_joined([(u, part) for u, part in run if part]) if len(run) > 1 else run[0][0] for run in runs]

    def _cut(self, unit: Unit, cuts: dict[tuple[str, str], joining.Cut | None]) -> joining.Cut | None:
        job = unit.job
        entry = job.entries[0]
        plain = len(unit.members) == 1 and not (entry.sizeofs or entry.variables or job.link)
        special = _names_folder(job) or job.target.kind == "hsaco" or any(map(_LINK_OPTION.search, job.options))
        if not plain or special or len(job.source) + unit.reach.size_bytes > _SMALL_BYTES:
            return None
        if (job.source, entry.expression) not in cuts:
            cuts[job.source, entry.expression] = joining.cut(job.source, entry.expression)
        part = cuts[job.source, entry.expression]
        if part is None:
            return None
        context = (part.head, unit.reach, job.options)
        if context not in self._words:
            self._words[context] = cxx.words([part.head, *job.options, *unit.reach.texts()])
        return part if joining.independent(part, entry.expression, self._words[context]) else None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _names_folder(job: Job) -> bool:
    return job.debug or job.lineinfo or any(_LINE_OPTION.search(option) for option in job.options)


def _family(unit: Unit, part: joining.Cut) -> object:
    """Only variants with the same inputs are joined, so that editing a file rebuilds none but its users."""
    (member,) = unit.members
    types = tuple(member.variant.labels[axis.name] for axis in member.variant.kernel.axes if axis.kind == "dtype")
    return part.head, unit.job.name, unit.job.options, unit.reach, member.rendered.files, types


def _joined(run: Sequence[tuple[Unit, joining.Cut]]) -> Unit:
    first = run[0][0]
    members = tuple(unit.members[0] for unit, _ in run)
    source, shifts = joining.join([part for _, part in run])
    entries = tuple(
        replace(entry, expression=f"{joining.scope(index)}::{entry.expression}")
        for index, member in enumerate(members)
        for entry in member.job.entries
    )
    job = replace(first.job, source=source, entries=entries)
    return Unit(job, first.compiler, first.reach, members, tuple(range(len(run))), tuple(shifts))
