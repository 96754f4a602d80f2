"""Find a source's kernels by the quickest compile that names them all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.hsaco import hsaco_resources
from rtcbuild.compilers.jobs import Function, Module
from rtcbuild.compilers.ptx import ptx_resources
from rtcbuild.compilers.units import CompiledUnit, TranslationUnit
from rtcbuild.runtime.targets import Target


def list_kernels(
    compiler: Compiler, unit: TranslationUnit, translate: Callable[[TranslationUnit], CompiledUnit]
) -> Module:
    """The run-time compilers cannot stop after preprocessing, but they can do without optimising and assembling."""
    if unit.target.kind == "hsaco":
        symbols = hsaco_resources(translate(unit).code)
    else:
        quick = ("-Ofc=max",) if compiler.version >= (12, 9) else ()
        flags = (*(flag for flag in unit.options.flags if not flag.startswith(("-Ofc", "--Ofast-compile"))), *quick)
        options = replace(unit.options, flags=flags, lto=False)
        target = Target(unit.target.name.replace("sm", "compute"))
        symbols = ptx_resources(translate(replace(unit, target=target, options=options)).code.decode(errors="replace"))
    return Module(code=b"", functions=tuple(Function(symbol=symbol, parameters=()) for symbol in symbols), cuda=(0, 0))
