"""Fail a compile whose warnings mean that an entry cannot work.

NVIDIA's compilers only warn of these faults, and then delete the code around them. They give the same warnings for
code that no kernel runs, where they are harmless. So a suspect is compiled again without optimisation, where the fault
can still be seen, and is an error only if an entry reaches it.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rtcbuild.compilers import probes, ptx
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure, CompilerCrash, parse_log
from rtcbuild.compilers.jobs import Diagnostic, Resources
from rtcbuild.compilers.units import CompiledUnit, TranslationUnit
from rtcbuild.runtime.targets import Target

_HOST_CALL = re.compile(r"calling a (constexpr )?__host__ function")
_NO_VALUE = re.compile(r"missing return statement|should return a value")
_FATAL_IF_REACHED = re.compile(
    r"Cannot (do (vector )?atomic|perform wmma|store to pointer)|returning (pointer|reference) to local variable"
)
# With these in its options or its source, nvcc drops a call of a host function without a word. Thrust has the pragma.
_SILENCER = re.compile(
    r"relaxed-constexpr|diag.suppress|nv_exec_check_disable|hd_warning_disable|include *(\"|<thrust)"
)
_NULL = re.compile(r"mov\.[ub]64\s+(%rd\d+), 0;")
_INDIRECT_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\(\w+\),\s*)?(%rd\d+),")
_RESULT = re.compile(r"st\.param\.\w+\s+\[func_retval0(?:\+\d+)?\], (%\w+);")
_PLACE = re.compile(r"\.loc\s+(\d+) (\d+) ")
_FILE = re.compile(r'\.file\s+(\d+) "(.*?)"')


@dataclass(frozen=True)
class _Definition:
    """A function or a variable of unoptimised PTX, with the source files of its unit by their numbers."""

    text: str
    files: Mapping[str, str]

    def has_line_of(self, warning: Diagnostic) -> bool:
        wanted = (posixpath.basename(warning.file or ""), warning.line)
        return any((self.files.get(file), int(line)) == wanted for file, line in _PLACE.findall(self.text))

    def line_before(self, position: int) -> tuple[str | None, int | None]:
        places = _PLACE.findall(self.text, 0, position)
        return (self.files.get(places[-1][0]), int(places[-1][1])) if places else (None, None)


def refuse_broken_code(
    compiler: Compiler, units: Sequence[TranslationUnit], log: str, translate: Callable[[TranslationUnit], CompiledUnit]
) -> None:
    """Raises CompileFailure. `log` is that of the units' own compile."""
    kinds = (_HOST_CALL, _NO_VALUE, _FATAL_IF_REACHED)
    suspects = [probes.without_mentions(d) for d in parse_log(log) if any(kind.search(d.text) for kind in kinds)]
    texts = (text for unit in units for text in (unit.source, *unit.options.flags))
    if not suspects and not (compiler.name == "nvcc" and any(map(_SILENCER.search, texts))):
        return
    try:
        reached = _reached([translate(_unoptimised(unit)) for unit in units])
    except CompilerCrash:
        raise
    except CompileFailure:
        return  # Some inline assembly compiles only with optimisation. The warnings are still given.
    faults = [*_host_calls(reached, suspects), *(suspect for suspect in suspects if _is_fault(suspect, reached))]
    if faults:
        advice = "The compiler would leave out the code that depends on this."
        if any(_HOST_CALL.search(fault.text) for fault in faults):
            advice += " Mark the function that is called `__host__ __device__`."
        raise CompileFailure([replace(fault, severity="error") for fault in dict.fromkeys(faults)], log, advice)


def refuse_grid_of_clusters(name: str, used: Resources, entry: int) -> None:
    """A spec's grid counts blocks, and the driver would run that many clusters."""
    if used.grid_counts_clusters and used.cluster not in (None, (1, 1, 1)):
        raise CompileFailure.saying(
            f"'{name}' has __block_size__ with a cluster, for which the driver takes the grid as a count of clusters",
            advice=f"Write `__cluster_dims__{used.cluster} __launch_bounds__({used.launch_bounds})` in its place.",
            entry=entry,
        )


def _unoptimised(unit: TranslationUnit) -> TranslationUnit:
    flags = [flag for flag in unit.options.flags if flag not in ("-G", "-lineinfo") and "dopt" not in flag]
    options = replace(unit.options, flags=(*flags, "-G"), lto=False)
    return replace(unit, target=Target(unit.target.name.replace("sm", "compute")), options=options, pch=None)


def _reached(compiled: Sequence[CompiledUnit]) -> dict[str, _Definition]:
    """Return what the entries mention, at any remove."""
    everything: dict[str, _Definition] = {}
    for unit in compiled:
        text = unit.code.decode(errors="replace")
        files = {number: posixpath.basename(path) for number, path in _FILE.findall(text)}
        everything |= {name: _Definition(body, files) for name, body in ptx.definitions(text).items()}
    reached: dict[str, _Definition] = {}
    waiting = [function.symbol for function in compiled[0].functions]
    while waiting:
        if (name := waiting.pop()) in everything and name not in reached:
            reached[name] = everything[name]
            waiting += set(ptx.NAME.findall(reached[name].text))
    return reached


def _is_fault(suspect: Diagnostic, reached: Mapping[str, _Definition]) -> bool:
    homes = [name for name, definition in reached.items() if definition.has_line_of(suspect)]
    if _NO_VALUE.search(suspect.text):
        return any(_gives_garbage(name, reached) for name in homes)
    return bool(_FATAL_IF_REACHED.search(suspect.text) and (homes or not suspect.line))


def _host_calls(reached: Mapping[str, _Definition], suspects: Sequence[Diagnostic]) -> Iterator[Diagnostic]:
    """A call of a host function becomes a call of address 0."""
    for definition in reached.values():
        nulls = set(_NULL.findall(definition.text))
        for call in _INDIRECT_CALL.finditer(definition.text):
            # A register that is set to 0 and also to something else is the author's own function pointer.
            if call[1] in nulls and len(re.findall(rf"\s{call[1]}, [^\s(]", definition.text)) == 1:
                file, line = definition.line_before(call.start())
                told = (d for d in suspects if _HOST_CALL.search(d.text) and d.line == line)
                text = f"{file}:{line}: calling a __host__ function from a kernel is not allowed"
                yield next(told, Diagnostic(None, None, "error", text))


def _gives_garbage(name: str, reached: Mapping[str, _Definition]) -> bool:
    """Say whether a function comes back with no value on any path, and a caller uses that."""
    text = reached[name].text
    results = _RESULT.findall(text)
    if not results or re.search(r"\b(trap|exit|__assertfail)\b", text) or any(_mentions(r, text) > 1 for r in results):
        return False
    taken = re.compile(rf"{re.escape(name)},[^;]*;\s*ld\.param\.\w+\s+(%\w+),")
    callers = (caller.text for caller in reached.values())
    return any(_mentions(register, caller) > 1 for caller in callers for register in taken.findall(caller))


def _mentions(register: str, text: str) -> int:
    return len(re.findall(rf"{register}\b", text))
