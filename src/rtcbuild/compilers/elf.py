"""Read the sections and symbols of a little-endian, 64-bit ELF file."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from rtcbuild.compilers.diagnostics import CompileFailure

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMTAB, _NOBITS = 2, 8
_NAMES_A_SECTION = 3  # A symbol's type.
_NO_ROOM = 0xFFFF  # In a field of the header: the real number is in section 0.


@dataclass(frozen=True)
class Section:
    flags: int
    size: int
    data: memoryview  # Empty for a section that takes no room in the file.


@dataclass(frozen=True)
class Elf:
    sections: dict[str, Section]
    symbols: list[str]
    addresses: list[int]  # Of each symbol.
    homes: list[str]  # The section that each symbol lies in; empty for one that is undefined, or is the section itself.


def malformed(what: str) -> CompileFailure:
    return CompileFailure.saying(f"the compiler's output cannot be read: {what}")


def read_elf(code: bytes) -> Elf:
    """Raises CompileFailure for anything but a whole ELF file."""
    if code[:6] != b"\x7fELF\x02\x01":
        raise malformed("it is not a 64-bit ELF file")
    try:
        return _read(code)
    except (struct.error, IndexError, ValueError, OverflowError):
        raise malformed("its ELF tables are damaged") from None


def symbol_addresses(table: memoryview) -> list[int]:
    return [symbol[4] for symbol in _SYMBOL.iter_unpack(table)]


def _read(code: bytes) -> Elf:
    (start,) = struct.unpack_from("<Q", code, 40)
    count, names_at = struct.unpack_from("<HH", code, 60)
    first = _SECTION.unpack_from(code, start)
    headers = [_SECTION.unpack_from(code, start + n * _SECTION.size) for n in range(count or first[5])]
    names = headers[first[6] if names_at == _NO_ROOM else names_at][4]

    def string(at: int) -> str:
        return code[at : code.index(0, at)].decode(errors="replace")

    def home(kind: int, section: int) -> str:
        return string(names + headers[section][0]) if section < len(headers) and kind & 15 != _NAMES_A_SECTION else ""

    sections, symbols, addresses, homes = {}, [], [], []
    for name, kind, flags, _, offset, size, link, *_ in headers:
        data = memoryview(code)[offset : offset + (0 if kind == _NOBITS else size)]
        sections[string(names + name)] = Section(flags, size, data)
        if kind == _SYMTAB:
            symbols = [string(headers[link][4] + symbol[0]) for symbol in _SYMBOL.iter_unpack(data)]
            addresses = symbol_addresses(data)
            homes = [home(symbol[1], symbol[3]) for symbol in _SYMBOL.iter_unpack(data)]
    return Elf(sections, symbols, addresses, homes)
