"""Compile with NVRTC."""

from __future__ import annotations

import ctypes
from dataclasses import replace
from pathlib import Path

from rtcbuild.compilers import probes, rtc
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.options import IMPLIED
from rtcbuild.compilers.units import Object, Unit

# nvcc gives every source these two, and kernels count on it.
_NON_FINITE = ("-DINFINITY=__INFINITY__", "-DNAN=__NAN__")


def open_nvrtc(path: Path) -> ctypes.CDLL:
    library = rtc.open_library(path)
    major, minor = version(library)
    # NVRTC opens its other half by name alone, and a wheel's folder is not on the loader's path.
    builtins = path.with_name(f"libnvrtc-builtins.so.{major}.{minor}")
    if builtins.exists():
        rtc.open_library(builtins)
    return library


def version(library: ctypes.CDLL) -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def compile_unit(compiler: Compiler, unit: Unit) -> Object:
    asked, addresses = probes.questions(unit.entries), probes.addresses(unit.entries)
    carriers = [f"&rtcb_probe::rtcb_carrier<{probes.answer_type(n)}>" for n in range(len(unit.entries))]
    product = "LTOIR" if unit.options.lto else "PTX" if unit.target.kind == "ptx" else "CUBIN"
    try:
        compiled = rtc.compile_program(
            open_nvrtc(compiler.path),
            "nvrtc",
            source=probes.append(unit.source, asked),
            name=unit.name,
            root=unit.root,
            options=_options(compiler, unit),
            expressions=[address.text for address in addresses] + carriers,
            product=product,
        )
    except CompileFailure as failure:
        raise _explained(failure, asked, addresses) from None
    symbols, answers = compiled.lowered[: len(addresses)], compiled.lowered[len(addresses) :]
    return Object(compiled.code, compiled.log, probes.functions(unit.entries, answers, symbols))


def _options(compiler: Compiler, unit: Unit) -> list[str]:
    # Without -default-device the host's declarations in <cuda.h>, or in any shared header, are errors.
    options = [f"-arch={unit.target}", "-Xptxas=-v", "-default-device", *_NON_FINITE]
    options += [f"-I{folder}" for folder in unit.options.include_dirs]
    options += [flag for flag in unit.options.flags if not IMPLIED.fullmatch(flag) and flag != "-O3"]
    options += [f"-I{folder}" for folder in compiler.include_dirs]
    if compiler.version >= (12, 9):
        # A hit in NVRTC's own cache comes without the assembler's log. The seed names what has internal linkage.
        options += ["--no-cache", f"-frandom-seed={unit.seed}"]
    if unit.options.link:
        options += ["-rdc=true", "-dlto"] if unit.options.lto else ["-rdc=true"]
    return options


def _explained(
    failure: CompileFailure, asked: list[probes.Question], addresses: list[probes.Question]
) -> CompileFailure:
    """Move errors about name expressions to lines after the questions, and look for the one at fault."""
    by_text = {address.text: len(asked) + n + 1 for n, address in reversed(list(enumerate(addresses)))}
    diagnostics = []
    for diagnostic in failure.diagnostics:
        if diagnostic.file == "__nv_name_map":
            expression = diagnostic.detail.partition("nv_mangled_name ")[2].partition("\n")[0]
            diagnostic = replace(diagnostic, file=probes.FILE, line=by_text.get(expression))
        diagnostics.append(diagnostic)
    return probes.explain(CompileFailure(diagnostics, failure.log), asked + addresses)
