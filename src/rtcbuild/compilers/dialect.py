"""Make NVRTC take the C++ that nvcc takes, at no cost to the sources that do without it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import wraps

from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.units import CompiledUnit, TranslationUnit

# nvcc gives every source the two constants, and takes GCC's other spellings of the keywords.
MACROS = (
    "-DINFINITY=__INFINITY__",
    "-DNAN=__NAN__",
    "-D__asm__=asm",
    "-D__asm=asm",
    "-D__volatile=volatile",
    "-D__const__=const",
    "-D__signed__=signed",
    "-D__extension__=",
)
# Options that slow a compile or change what CUDA's headers declare, and the errors that show one to be needed.
_ON_DEMAND = {
    # The stand-ins then take the rest of their headers from cuda/std: see include/std/rtcbuild_std.h.
    "-DRTCB_WHOLE_STD": re.compile(r'namespace "std" has no member|(?<!::)\bstd::(pair|swap)\b|" is undefined'),
    "--device-int128": re.compile(r'128-bit integer|"__u?int128(_t)?" is undefined'),
}
_BackEnd = Callable[[Compiler, TranslationUnit], CompiledUnit]


def with_options_on_demand(compile_unit: _BackEnd) -> _BackEnd:
    """Compile again with the options that a failure asks for."""

    @wraps(compile_unit)
    def attempt(compiler: Compiler, unit: TranslationUnit) -> CompiledUnit:
        try:
            return compile_unit(compiler, unit)
        except CompileFailure as failure:
            flags, said = unit.options.flags, "\n".join(map(str, failure.errors))
            more = [option for option, sign in _ON_DEMAND.items() if option not in flags and sign.search(said)]
            if not more:
                raise
            try:
                return attempt(compiler, replace(unit, options=replace(unit.options, flags=(*flags, *more)), pch=None))
            except CompileFailure as again:
                # An old cuda/std may lack what a stand-in asks of it, which would hide the author's own mistake.
                raise (again if compiler.is_authors(again.errors[0]) else failure) from None

    return attempt
