"""Find a source's kernels by the quickest compile that names them all."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.hsaco import hsaco_resources
from rtcbuild.compilers.jobs import Function, Module
from rtcbuild.compilers.ptx import ptx_resources
from rtcbuild.compilers.units import CompiledUnit, TranslationUnit
from rtcbuild.runtime.targets import Target
from rtcbuild.text import cxx

_BRACE = re.compile(r"\bnamespace\s+([\w:]+)\s*\{|[{}]")


def with_open_namespaces(source: str) -> str:
    """Make the names in a source's namespaces visible after its end. An `extern "C"` symbol does not tell its own."""
    scopes: list[str] = []
    found: dict[str, None] = {}
    for brace in _BRACE.finditer(cxx.skeleton(source)):
        if brace[0] == "}":
            del scopes[-1:]
        else:
            scopes.append(brace[1] or "")
            found["::".join(filter(None, scopes))] = None
    # Each is declared again, since it may have been in a branch that the preprocessor left out.
    declared = ("".join(f"namespace {n} {{" for n in name.split("::")) + "}" * len(name.split("::")) for name in found)
    lines = "".join(f"{text} using namespace {name};\n" for text, name in zip(declared, found, strict=True) if name)
    return source if source.endswith(lines) else f"{source}\n\n{lines}"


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
