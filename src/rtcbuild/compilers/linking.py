"""Link compiled units with nvJitLink."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence

from rtcbuild.compilers import rtc
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.installations import package
from rtcbuild.compilers.units import Object, Unit

_CUBIN, _LTOIR, _LIBRARY = 1, 3, 6  # nvJitLinkInputType
# With link-time optimisation the code is generated here, so these options apply here.
_CODE_OPTIONS = re.compile(r"-(maxrregcount|Xptxas)=.*|-lineinfo")
_SWITCHES = {"-ftz": "-ftz", "-prec-div": "-prec-div", "-prec-sqrt": "-prec-sqrt", "-fmad": "-fma"}
_DEVICE_RUNTIME = re.compile(rb"__cudaCDP\w+|cudaLaunchDevice\w*|cudaCG\w+")


def link(compiler: Compiler, units: Sequence[Unit], objects: Sequence[Object]) -> tuple[bytes, str]:
    """Return the linked code and the log. The first unit has the entries."""
    major, main = compiler.version[0], units[0]
    if compiler.linker is None:
        raise CompileFailure.saying("linking needs nvJitLink", advice=f"Install {package('nvjitlink', major)}.")
    kind = _LTOIR if main.options.lto else _CUBIN
    inputs = [(kind, compiled.code, unit.name) for unit, compiled in zip(units, objects, strict=True)]
    if compiler.device_runtime and main.target.kind == "cubin":
        inputs.append((_LIBRARY, compiler.device_runtime.read_bytes(), compiler.device_runtime.name))
    return _link(
        rtc.open_library(compiler.linker), _options(main), inputs, "Ptx" if main.target.kind == "ptx" else "Cubin"
    )


def _options(unit: Unit) -> list[str]:
    flags = unit.options.flags
    options = [f"-arch={unit.target.name.replace('compute', 'sm')}", "-no-cache", *(["-g"] if "-G" in flags else [])]
    if unit.options.lto:
        options += ["-lto", "-ptx" if unit.target.kind == "ptx" else "-Xptxas=-v"]
        options += filter(_CODE_OPTIONS.fullmatch, flags)
    return options


def _link(
    library: ctypes.CDLL, options: list[str], inputs: list[tuple[int, bytes, str]], product: str
) -> tuple[bytes, str]:
    handle = ctypes.c_void_p()
    status = library.nvJitLinkCreate(ctypes.byref(handle), len(options), rtc.c_strings(options))
    if not handle:
        raise CompileFailure.saying(f"nvJitLink refused the options {' '.join(options)}: error {status}")
    try:
        for kind, data, name in inputs:
            status = status or library.nvJitLinkAddData(
                handle, kind, data, ctypes.c_size_t(len(data)), rtc.encode(name)
            )
        status = status or library.nvJitLinkComplete(handle)
        log = "".join(rtc.fetch_text(library, f"nvJitLinkGet{kind}Log", handle) + "\n" for kind in ("Error", "Info"))
        code = b"" if status else rtc.fetch(library, f"nvJitLinkGetLinked{product}", handle)
        if not code:
            raise CompileFailure.from_log("nvJitLink", log)
        return code, log
    finally:
        library.nvJitLinkDestroy(ctypes.byref(handle))
