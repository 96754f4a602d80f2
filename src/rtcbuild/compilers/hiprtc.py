"""Compile for AMD's GPUs with hipRTC."""

from __future__ import annotations

import ctypes
import re
from dataclasses import replace
from pathlib import Path

from rtcbuild.compilers import probes, rtc
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure, parse_log
from rtcbuild.compilers.elf import read_elf
from rtcbuild.compilers.hsaco import hsaco_pointers
from rtcbuild.compilers.options import IMPLIED
from rtcbuild.compilers.units import CompiledUnit, TranslationUnit

_AUTHORS_MACRO = re.compile(r"-[DU](?!_|HIP_|NDEBUG)")
# NVIDIA's options in Clang's words, so that one spec serves both.
_TRANSLATED: dict[str, list[str]] = {
    # Clang's own -ffast-math also reorders sums, drops the sign of zero, and reaches doubles. NVIDIA's does none of it.
    "--use_fast_math": [],
    "-lineinfo": ["-gline-tables-only"],
    "-G": ["-g", "-O0"],
    **{f"-{name}={value}": [] for name in ("ftz", "fmad", "prec-div", "prec-sqrt") for value in ("true", "false")},
}
_NO_VALUE = "non-void function does not return a value [-Wreturn-type]"


def known_targets(back_end: Path) -> frozenset[str]:
    """Ask hipRTC's back end, comgr. hipRTC itself answers an unknown target by crashing."""
    library, count, name = rtc.open_library(back_end), ctypes.c_size_t(), ctypes.c_char_p()
    library.amd_comgr_get_isa_count(ctypes.byref(count))
    names = set()
    for index in range(count.value):
        library.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name))
        names.add((name.value or b"").decode().rpartition("--")[2])
    return frozenset(name for name in names if name.isalnum())


def compile_unit(compiler: Compiler, unit: TranslationUnit) -> CompiledUnit:
    # hipRTC's own way to report names puts symbols into the code in an order that differs from run to run.
    asked = probes.questions(unit.entries) + probes.carriers(unit.entries)
    options, prologue = _options(compiler, unit)

    def translate(*more: str) -> rtc.ProgramOutput:
        return rtc.compile_program(
            rtc.open_library(compiler.path),
            "hiprtc",
            # hipRTC writes the source to a temporary folder, whose name would otherwise reach messages and the code.
            source=prologue + unit.line_directive + probes.append(unit.source, asked),
            name="rtcbuild.cu",
            root=unit.root,
            options=[*options, *more],
            products=["Code"],
        )

    try:
        compiled = translate()
    except CompileFailure as failure:
        raise probes.explain(failure, asked) from None
    code = compiled.products["Code"]
    # Clang deletes whatever leads to the end of such a function. If forbidding that changes nothing, none is called.
    endless = [replace(d, severity="error") for d in parse_log(compiled.log) if d.text == _NO_VALUE]
    if endless and translate("-fno-strict-return").products["Code"] != code:
        raise CompileFailure(endless, compiled.log, "Return a value, or make the function `void`.")
    functions = probes.carried_functions(unit.entries, hsaco_pointers(code), compiled.log)
    for index, (entry, function) in enumerate(zip(unit.entries, functions, strict=True)):
        for name, (symbol, _) in zip(entry.variables, function.variables, strict=True):
            if symbol.encode() + b"\0" not in bytes(read_elf(code).sections[".dynstr"].data):
                advice = "Take away its `static`, or its unnamed namespace."
                raise CompileFailure.saying(f"AMD's driver would not find '{name}'", advice=advice, entry=index)
    return CompiledUnit(code, compiled.log, functions)


def _options(compiler: Compiler, unit: TranslationUnit) -> tuple[list[str], str]:
    """Return the options, and those that become directives: a macro such as `B` would break hipRTC's own header."""
    if unit.options.link:
        raise _only_nvidia("linking", unit)
    # -nostdinc keeps the host's headers out, so that the result does not depend on them.
    options = [f"--offload-arch={unit.target}", "-fuse-cuid=none", "-nostdinc", "-std=c++17", "-fmacro-prefix-map=./="]
    options += ["-include", "rtcbuild_hip.h", "-iquote", unit.folder, "-Werror=return-stack-address"]
    options += _arithmetic(unit.options.arithmetic)
    options += [f"-I{folder}" for folder in unit.options.include_dirs]
    macros, includes = ['#line 1 "<options>"\n'], []
    for flag in unit.options.flags:
        if flag.startswith(("-Xptxas", "-maxrregcount")):
            raise _only_nvidia(f"the option {flag}", unit)
        name, equals, value = flag.partition("=")
        if name == "--pre-include":
            options += ["-iquote", "."]
            includes.append(f'#include "{value}"\n')
        elif _AUTHORS_MACRO.match(name):
            macros.append(
                f"#define {name[2:]} {value if equals else 1}\n" if name[1] == "D" else f"#undef {name[2:]}\n"
            )
        elif not IMPLIED.fullmatch(flag):
            options += _TRANSLATED.get(flag, [flag])
    return options + [f"-I{folder}" for folder in compiler.include_dirs], "".join(macros + includes)


def _arithmetic(switches: dict[str, bool]) -> list[str]:
    # Clang has one switch for division and roots, so neither is made less exact unless both may be.
    inexact = switches.get("-prec-div") is False and switches.get("-prec-sqrt") is False
    wanted = {
        "-fgpu-flush-denormals-to-zero": switches.get("-ftz", False),
        "-ffp-contract=off": switches.get("-fmad") is False,
        "-fno-hip-fp32-correctly-rounded-divide-sqrt": inexact,
    }
    return [option for option, is_wanted in wanted.items() if is_wanted]


def _only_nvidia(what: str, unit: TranslationUnit) -> CompileFailure:
    advice = f"Leave it out for {unit.target}, or give the kernel `archs` without that target."
    return CompileFailure.saying(f"{what} is only for NVIDIA's targets", advice=advice)
