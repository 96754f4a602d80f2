"""Call NVRTC or hipRTC, whose C interfaces differ only in their prefix."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.runtime.errors import CompileError

_working_directory = threading.Lock()


@dataclass(frozen=True)
class Compiled:
    products: dict[str, bytes]
    log: str
    lowered: list[str]  # The symbol of each name expression; empty if it has none.


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def c_strings(texts: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*map(encode, texts))


@functools.cache
def open_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise CompileError(f"cannot load {path.name}: {error}; install it again") from None


def fetch(library: ctypes.CDLL, getter: str, handle: ctypes.c_void_p) -> bytes:
    """Call a pair of functions such as `nvrtcGetPTXSize` and `nvrtcGetPTX`."""
    size = ctypes.c_size_t()
    if library[f"{getter}Size"](handle, ctypes.byref(size)) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value + 1)
    return b"" if library[getter](handle, buffer) else buffer.raw[: size.value]


def fetch_text(library: ctypes.CDLL, getter: str, handle: ctypes.c_void_p) -> str:
    return fetch(library, getter, handle).rstrip(b"\0").replace(b"\0", b" ").decode(errors="replace")


def compile_program(
    library: ctypes.CDLL,
    prefix: str,
    *,
    source: str,
    name: str,
    root: Path,
    options: Sequence[str],
    expressions: Sequence[str],
    products: Sequence[str],
) -> Compiled:
    """Compile `source` as the file `name` of the folder `root`, and return the `products`, such as "CUBIN"."""
    program = ctypes.c_void_p()
    if status := library[f"{prefix}CreateProgram"](ctypes.byref(program), encode(source), encode(name), 0, None, None):
        raise CompileFailure.saying(f"{prefix} cannot start a compile: error {status}")
    try:
        for expression in dict.fromkeys(expressions):
            library[f"{prefix}AddNameExpression"](program, encode(expression))
        with _inside(root):
            status = library[f"{prefix}CompileProgram"](program, len(options), c_strings(options))
        log = fetch_text(library, f"{prefix}GetProgramLog", program)
        if status:
            raise CompileFailure.from_log(prefix, log)
        lowered = []
        for expression in expressions:
            symbol = ctypes.c_char_p()
            library[f"{prefix}GetLoweredName"](program, encode(expression), ctypes.byref(symbol))
            lowered.append((symbol.value or b"").decode(errors="replace"))
        return Compiled({name: fetch(library, f"{prefix}Get{name}", program) for name in products}, log, lowered)
    finally:
        library[f"{prefix}DestroyProgram"](ctypes.byref(program))


@contextmanager
def _inside(folder: Path) -> Iterator[None]:
    """Work in a folder for a while: only relative paths keep its place out of the code."""
    with _working_directory:
        before = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
        try:
            os.chdir(folder)
            yield
        finally:
            os.fchdir(before)
            os.close(before)
