"""Describe device code that something else compiled, as a compile would have."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from rtcbuild.binaries import containers, images
from rtcbuild.binaries.images import BinaryError
from rtcbuild.compilers import cubin, hsaco, ptx, symbols
from rtcbuild.compilers.broken_code import refuse_grid_of_clusters
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure, CompilerCrash
from rtcbuild.compilers.elf import check_whole, read_elf
from rtcbuild.compilers.jobs import CType, Entry, Function, Job, Module, Resources
from rtcbuild.compilers.linking import linker_version, try_assembling
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.messages import listing, suggestion
from rtcbuild.text.cxx import without_comments

_MOST_LISTED = 8
_LINK_IT = "Link it first, with `nvcc -dlink`, or list it under `link` for a kernel with a source."


@dataclass(frozen=True)
class _ImageFacts:
    """All that an image says of itself, by symbol. The sizes are in bytes."""

    code: bytes
    cuda: tuple[int, int]
    resources: Mapping[str, Resources]
    parameters: Mapping[str, Sequence[int]]
    variables: Mapping[str, int]

    def matches(self, name: str, among: Mapping[str, object]) -> list[str]:
        """Return the symbols that a symbol or a C++ name stands for."""
        found = [name] if name in among else self._by_name.get(symbols.comparable(name), [])
        return [symbol for symbol in found if symbol in among]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for symbol in (*self.resources, *self.variables):
            for spelling in symbols.spellings(symbol):
                found.setdefault(spelling, []).append(symbol)
        return found


def read_job(compiler: Compiler, job: Job) -> Module:
    """Return the module for a job whose one `link` file is the code itself. Raises CompileFailure."""
    with _about(job.name):
        found = _facts_for((job.root / job.link[0]).read_bytes(), job.name, job.target)
        if job.listing:
            kernels = dict.fromkeys(symbol for one in found for symbol in one.resources)
            return Module(
                code=b"", functions=tuple(Function(symbol=one, parameters=()) for one in kernels), cuda=(0, 0)
            )
        # A linker's fatbin has an image for each of its sources.
        wanted = job.entries[0].expression if job.entries else ""
        module = _module(next((one for one in found if one.matches(wanted, one.resources)), found[0]), job.entries)
        if job.target.kind == "ptx" and (linker_version(compiler) or ()) >= module.cuda:
            try_assembling(compiler, module.code, job.target)
    return module


def read_module(code: bytes, target: Target, entries: Sequence[Entry]) -> Module:
    """Describe one finished cubin, PTX or AMD code object. Raises CompileFailure."""
    with _about("the compiled code"):
        return _module(_facts(code, target), entries)


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except BinaryError as error:
        raise CompileFailure.saying(f"{name} {error}") from None
    except CompilerCrash:
        raise
    except CompileFailure as failure:
        named = [replace(error, text=f"{name}: {error.text}") for error in failure.errors]
        raise CompileFailure(named, failure.log, failure.advice, failure.entry) from None


def _facts_for(data: bytes, name: str, target: Target) -> list[_ImageFacts]:
    stored = [image for image in containers.images_in(data, name) if not image.is_lto]
    # Not every cubin shows its `a` or `f`, and one that needs none loses nothing by being given it.
    plain = Target(target.name.rstrip("af")) if target.suffix else target
    fitting = [one for one in stored if one.target == target] or [one for one in stored if one.target == plain]
    if not fitting:
        has = listing(dict.fromkeys(image.target.name for image in stored)) if stored else "no GPU"
        raise BinaryError(f"is for {has}, and not for {target}; correct the target, or name another file")
    return [_facts(image.read(), target) for image in fitting]


def _facts(code: bytes, target: Target) -> _ImageFacts:
    if target.kind == "ptx":
        return _ptx_facts(code.rstrip(b"\0"))
    if images.format_of(code) != target.kind:
        raise images.cut_short()
    if not check_whole(code):
        raise CompileFailure.saying("it is relocatable code, which no driver loads", advice=_LINK_IT)
    variables = read_elf(code).variables
    if target.kind == "hsaco":
        return _ImageFacts(code, (0, 0), hsaco.hsaco_resources(code), hsaco.parameter_sizes(code), variables)
    resources = cubin.cubin_resources(code, "", target)
    return _ImageFacts(code, (images.cubin_cuda(code), 0), resources, cubin.parameter_sizes(code, resources), variables)


def _ptx_facts(code: bytes) -> _ImageFacts:
    # What people write is not laid out as a compiler's is.
    text = re.sub(r"(?m)^[ \t]+|(?<=[;}])[ \t]*(?=\.(?:visible|weak|extern|entry|func))", "\n", _bare(code))
    if text.count("{") != text.count("}") or not text.rstrip().endswith(("}", ";", '"', *"0123456789")):
        raise images.cut_short()
    if missing := ptx.unresolved(text):
        raise CompileFailure.saying(f"it lacks a definition of {listing(map(repr, missing))}", advice=_LINK_IT)
    sizes = ptx.parameter_sizes(text), ptx.variable_sizes(text)
    return _ImageFacts(code + b"\0", ptx.oldest_driver(text), ptx.ptx_resources(text), *sizes)


def _bare(code: bytes) -> str:
    if b"\0" in code:  # The driver would stop there.
        raise images.cut_short()
    return without_comments(code.decode(errors="replace"))


def _module(facts: _ImageFacts, entries: Sequence[Entry]) -> Module:
    functions = tuple(_function(facts, entry, index) for index, entry in enumerate(entries))
    return Module(code=facts.code, functions=functions, cuda=facts.cuda)


def _function(facts: _ImageFacts, entry: Entry, index: int) -> Function:
    symbol = _symbol(facts, entry.expression, facts.resources, "kernel", index)
    refuse_grid_of_clusters(entry.expression, facts.resources[symbol], index)
    variables = [_symbol(facts, name, facts.variables, "variable", index) for name in entry.variables]
    return Function(
        symbol=symbol,
        parameters=symbols.typed(symbol, list(map(_opaque, facts.parameters[symbol]))),
        variables=tuple((name, _opaque(facts.variables[name])) for name in variables),
        resources=facts.resources[symbol],
    )


def _opaque(size: int) -> CType:
    return CType("opaque", size, min(size & -size, 16) or 1)


def _symbol(facts: _ImageFacts, name: str, known: Mapping[str, object], kind: str, index: int) -> str:
    matches = facts.matches(name, known)
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem, advice = f"'{name}' names several {kind}s", f"Give one's symbol: {listing(matches)}."
    else:
        names = list(dict.fromkeys(map(symbols.source_name, known)))
        more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
        problem = f"it has no {kind} '{name}'{suggestion(name, names) if more else ''}"
        advice = f"It has {', '.join(names[:_MOST_LISTED]) or 'none'}{more}."
    raise CompileFailure.saying(problem, advice=advice, entry=index)
