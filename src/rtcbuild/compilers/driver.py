"""Take a job through a compiler and the linker, and describe what comes out."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rtcbuild.compilers import hiprtc, nvcc, nvrtc, probes
from rtcbuild.compilers.advice import advise
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.cubin import cubin_resources
from rtcbuild.compilers.diagnostics import CompileFailure, parse_log
from rtcbuild.compilers.encodings import read_source, with_plain_headers
from rtcbuild.compilers.hsaco import hsaco_resources
from rtcbuild.compilers.jobs import Job, Module
from rtcbuild.compilers.linking import link
from rtcbuild.compilers.options import read_options, relative
from rtcbuild.compilers.parameter_names import ParameterNames
from rtcbuild.compilers.ptx import oldest_driver, ptx_resources
from rtcbuild.compilers.units import Object, Unit

_BACK_ENDS: dict[str, Callable[[Compiler, Unit], Object]] = {
    "nvrtc": nvrtc.compile_unit,
    "nvcc": nvcc.compile_unit,
    "hiprtc": hiprtc.compile_unit,
}


def compile_job(compiler: Compiler, job: Job, pch_dir: Path | None) -> Module:
    try:
        return _compile(compiler, job, pch_dir)
    except CompileFailure as failure:
        advice = failure.advice or advise(compiler, job, failure)
        raise type(failure)(failure.diagnostics, failure.log, advice, failure.entry) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise CompileFailure.saying(f"{place}{error.strerror or error}") from None


def _compile(compiler: Compiler, job: Job, pch_dir: Path | None) -> Module:
    if job.target.name not in compiler.targets:
        raise CompileFailure.saying(f"{compiler.description} does not know the target {job.target}")
    options = read_options(job)
    source = job.source.removeprefix("\ufeff")
    if "\0" in source:
        raise CompileFailure.saying(f"{job.name} has a NUL character", advice="Save it as UTF-8.")
    main = Unit(source=source, name=job.name, root=job.root, target=job.target, options=options)
    units = [replace(main, entries=job.entries, pch_dir=pch_dir)]
    for seed, path in enumerate(job.link, main.seed + 1):
        units.append(replace(main, source=read_source(job.root / path), name=relative(path, job.root), seed=seed))
    objects = [with_plain_headers(_BACK_ENDS[compiler.name], compiler, unit) for unit in units]
    code, log = objects[0].code, "".join(compiled.log for compiled in objects)
    if options.link:
        code, link_log = link(compiler, units, objects)
        log += link_log
    return _describe(compiler, units[0], objects[0], code, log)


def _describe(compiler: Compiler, unit: Unit, compiled: Object, code: bytes, log: str) -> Module:
    if unit.target.kind == "ptx":
        code = code.rstrip(b"\0") + b"\0"  # The driver takes PTX as a C string.
        text = code.decode(errors="replace")
        cuda, resources = oldest_driver(text), ptx_resources(text)
    elif unit.target.kind == "cubin":
        cuda, resources = (compiler.version[0], 0), cubin_resources(code, log, unit.target)
    else:
        cuda, resources = (0, 0), hsaco_resources(code)
    names, functions = ParameterNames(unit.source), []
    for index, (entry, function) in enumerate(zip(unit.entries, compiled.functions, strict=True)):
        if function.symbol not in resources:
            raise CompileFailure.saying(f"{probes.not_a_kernel(entry)} that is defined here", log=log, entry=index)
        known = names.of(entry.expression, len(function.parameters), unit.options.defines)
        functions.append(replace(function, parameter_names=known, resources=resources[function.symbol]))
    # An author can do nothing about a warning in the compiler's headers or ours.
    not_theirs = (probes.FILE, *map(str, compiler.include_dirs))
    warnings = tuple(d for d in parse_log(log) if d.severity == "warning" and not (d.file or "").startswith(not_theirs))
    log = re.sub(r".*Compile time = .*\n", "", log)  # The same job gives the same module, log and all.
    return Module(code=code, functions=tuple(functions), cuda=cuda, log=log, warnings=warnings)
