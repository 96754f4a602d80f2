"""Compile for AMD's GPUs with hipRTC."""

from __future__ import annotations

import ctypes
from pathlib import Path

from rtcbuild.compilers import probes, rtc
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.units import Object, Unit


def known_targets(back_end: Path) -> frozenset[str]:
    """Ask hipRTC's back end, comgr. hipRTC itself answers an unknown target by crashing."""
    library, count, name = rtc.open_library(back_end), ctypes.c_size_t(), ctypes.c_char_p()
    library.amd_comgr_get_isa_count(ctypes.byref(count))
    names = set()
    for index in range(count.value):
        library.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name))
        names.add((name.value or b"").decode().rpartition("--")[2])
    return frozenset(name for name in names if name.isalnum())


def compile_unit(compiler: Compiler, unit: Unit) -> Object:
    asked, addresses = probes.questions(unit.entries), probes.addresses(unit.entries)
    carriers = [f"&rtcb_probe::rtcb_carrier<{probes.answer_type(n)}>" for n in range(len(unit.entries))]
    options = [f"--offload-arch={unit.target}", "-fuse-cuid=none", *unit.options.flags]
    options += [f"-I{folder}" for folder in (*unit.options.include_dirs, *compiler.include_dirs)]
    try:
        compiled = rtc.compile_program(
            rtc.open_library(compiler.path),
            "hiprtc",
            source=probes.append(unit.source, asked),
            name=unit.name,
            root=unit.root,
            options=options,
            expressions=[address.text for address in addresses] + carriers,
            product="Code",
        )
    except CompileFailure as failure:
        raise probes.explain(failure, asked) from None
    symbols, answers = compiled.lowered[: len(addresses)], compiled.lowered[len(addresses) :]
    return Object(compiled.code, compiled.log, probes.functions(unit.entries, answers, symbols))
