"""Puts one case's arrays on the GPU, runs an image on them, and judges what it did. This runs in a worker."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rtcbuild
from rtcbuild.checking.cases import Case
from rtcbuild.checking.compare import mismatch
from rtcbuild.checking.elements import PAIRS, as_records, fields_of, unpacked
from rtcbuild.checking.guards import GuardedArray
from rtcbuild.checking.images import BuiltGroup, GroupImage
from rtcbuild.checking.inputs import Inputs, make_inputs
from rtcbuild.checking.reference import Reference, ReferenceFailedError
from rtcbuild.checking.scratch import GuardedScratch
from rtcbuild.lower import Interface
from rtcbuild.lower.assembler import constants_in
from rtcbuild.runtime.errors import ArgumentError, DriverError, LaunchError, NoImageError
from rtcbuild.runtime.structs import compiled_structs
from rtcbuild.runtime.targets import Target

Memory = Mapping[str, NDArray[np.uint8]]
Finding = tuple[str, str]  # A kind and a description.


class PreparedCall:
    """Making one uses only the host, and can raise ImpossibleCaseError."""

    def __init__(self, built: BuiltGroup, case: Case, seed: int, guard_bytes: int) -> None:
        self._built, self._case, self._guard_bytes = built, case, guard_bytes
        group, first = built.group, built.images[0]
        variant = next(variant for variant in group.variants if variant.labels == first.labels)
        known = variant.scope(Target(first.target))
        interface = Interface(group.kernel)
        program = _program_of(built, first) if interface.record_arrays or interface.sizing_constants else ""
        known = {**known, **constants_in(program)} if program else known
        structs = compiled_structs(program) if program else ""
        self._take(make_inputs(interface, built.test, known, case, seed, built.sm_count, structs))

    def _take(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._guarded = {
            name: GuardedArray(one, self._case, self._guard_bytes) for name, one in inputs.operands.items()
        }
        self._memory: dict[str, Any] = {}
        self._keywords: dict[str, object] = {}
        self._changed = list(self._guarded)
        self._scratch: GuardedScratch | None = None
        self._last: tuple[Memory, Finding | None] | None = None

    @property
    def is_empty(self) -> bool:
        return all(0 in operand.shape for operand in self._inputs.operands.values())

    def allocate(self) -> None:
        inputs = self._inputs
        self._keywords = {**inputs.scalars, **{name: inputs.sizes[name] for name in inputs.unbound}}
        for name, guarded in self._guarded.items():
            try:
                memory = self._memory[name] = rtcbuild.DeviceArray(guarded.before.shape, "uint8")
            except DriverError as problem:
                where = f"{self._built.group.name} at {self._case.name}"
                raise DriverError(f"{where}: {problem}; use fewer jobs or a smaller shape") from None
            operand = guarded.operand
            self._keywords[name] = memory.view(operand.shape, guarded.strides, operand.dtype, guarded.offset)

    def refusal(self, image: GroupImage) -> str | None:
        """Say why the launcher would not give this call to the image, if it would not."""
        try:
            self._kernel(image).explain(**self._keywords)
        except (ArgumentError, LaunchError, NoImageError) as problem:
            return str(problem)
        return None

    def launcher(self, image: GroupImage) -> Callable[[], object]:
        return functools.partial(self._kernel(image), **self._keywords)

    def restore(self, *roles: str) -> None:
        """Put back what the arrays of these roles held, and whatever else may have changed."""
        for name, guarded in self._guarded.items():
            if name in self._changed or guarded.operand.declared.role in roles:
                self._memory[name].copy_from(guarded.before)
        self._changed = []

    def run(self, image: GroupImage) -> Memory:
        """Launch the image, and return what the arrays and their guard bands then hold."""
        self.restore()
        self._scratch = GuardedScratch(self._kernel(image), self._keywords, self._guard_bytes)
        self._scratch.launch()
        rtcbuild.Device().synchronize()
        return {name: memory.numpy() for name, memory in self._memory.items()}

    def judge(self, after: Memory) -> Finding | None:
        """Return what is wrong with the result of `run`, if anything is."""
        self._changed = [name for name, guarded in self._guarded.items() if not _same(guarded.before, after[name])]
        changed = {name: after[name] for name in self._changed}
        # Images often agree to the bit, and comparing with a tolerance is most of a test's time.
        if self._last is None or not _same_arrays(self._last[0], changed):
            self._last = changed, self._first_finding(after)
        finding = self._last[1]
        if self._scratch and finding and finding[0] not in ("out of bounds", "changed input", "reference"):
            finding = finding[0], finding[1] + self._scratch.unwritten()
        return (self._scratch and self._scratch.finding) or finding

    def _first_finding(self, after: Memory) -> Finding | None:
        for name in self._changed:
            if finding := self._guarded[name].stray_write(after[name]):
                return finding
        return self._wrong_values(after)

    def _wrong_values(self, after: Memory) -> Finding | None:
        if isinstance(self._expected, str):
            return "reference", self._expected
        test = self._built.test
        for name, expected in self._expected.items():
            for path, got, wanted, unwritten in _comparable(self._guarded[name], after[name], expected):
                if finding := mismatch(name + path, got, wanted, unwritten, test.rtol, test.atol):
                    return finding
        return None

    @functools.cached_property
    def _expected(self) -> Mapping[str, NDArray[Any]] | str:
        """Worked out late, so that the reference never sees a call that the spec refuses."""
        written = [operand for operand in self._inputs.operands.values() if operand.declared.role != "in"]
        if all(0 in operand.shape for operand in written):
            return {}
        group = self._built.group
        try:
            return Reference(group.kernel, self._built.test).expected(self._inputs, group.axes)
        except ReferenceFailedError as problem:
            return f"{problem}{'' if self._case.listed else '. If the call makes no sense, refuse it with `require`'}"

    def _kernel(self, image: GroupImage) -> Any:
        return load_once(self._built.bundle)[image.kernel].select(
            **image.labels, arch=image.target if image.is_pinned else None
        )


@functools.cache
def load_once(bundle: Path) -> Any:
    return rtcbuild.load(bundle)


def _program_of(built: BuiltGroup, wanted: GroupImage) -> str:
    images = load_once(built.bundle).images(wanted.kernel)
    return str(next(one._program for one in images if (one.axes, one.target) == (wanted.labels, wanted.target)))


def _comparable(
    array: GuardedArray, after: NDArray[np.uint8], expected: NDArray[Any]
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any], NDArray[np.bool_]]]:
    """Yield the path, the result, the expected values and the unwritten elements of an array, or of each field."""
    got, unwritten, record = array.values(after), array.unwritten(after), array.operand.record
    if array.operand.dtype == PAIRS:
        yield "", unpacked(got), expected, np.atleast_1d(unwritten).repeat(2, -1)
    elif record is None:
        yield "", got, expected, unwritten
    else:
        wanted, marks = dict(fields_of(expected)), dict(fields_of(as_records(unwritten.astype(np.uint8), record)))
        for path, field in fields_of(as_records(got, record)):
            yield path, field, wanted[path], np.asarray(marks[path].copy()[..., None].view(np.uint8).all(-1))


def _same(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    whole = first.size // 8 * 8  # Eight bytes at a time is several times faster.
    head = np.array_equal(first[:whole].view(np.uint64), second[:whole].view(np.uint64))
    return head and np.array_equal(first[whole:], second[whole:])


def _same_arrays(first: Memory, second: Memory) -> bool:
    return first.keys() == second.keys() and all(_same(first[name], second[name]) for name in first)
