"""Read the sections and symbols of a little-endian, 64-bit ELF file."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from rtcbuild.compilers.diagnostics import CompileFailure

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_PROGBITS, _SYMTAB, _STRTAB, _NOBITS = 1, 2, 3, 8
_NAMES_DATA, _NAMES_A_SECTION, _NAMES_CUDA_DATA = 1, 3, 13  # Types of symbol.
_RELOCATABLE = 1  # A type of file.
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
    variables: dict[str, int]  # The size of each symbol that is data.


def malformed(what: str) -> CompileFailure:
    return CompileFailure.saying(f"the compiled code cannot be read: {what}")


def read_elf(code: bytes) -> Elf:
    """Raises CompileFailure for anything but a whole ELF file."""
    if code[:6] != b"\x7fELF\x02\x01":
        raise malformed("it is not a 64-bit ELF file")
    try:
        return _read(code)
    except (struct.error, IndexError, ValueError, OverflowError):
        raise malformed("it is cut short, or its ELF tables are damaged") from None


def check_whole(code: bytes) -> bool:
    """Raise CompileFailure if a file that came from elsewhere is cut short. Say whether it is linked."""
    read_elf(code)
    (kind,), (segments_at,) = struct.unpack_from("<H", code, 16), struct.unpack_from("<Q", code, 32)
    segment_bytes, segments = struct.unpack_from("<HH", code, 54)
    ends = [header[4] + header[5] for header in _headers(code) if header[1] in (_PROGBITS, _SYMTAB, _STRTAB)]
    if max([segments_at + segments * segment_bytes, *ends]) > len(code):
        raise malformed("it is cut short")
    return bool(kind != _RELOCATABLE)


def symbol_addresses(table: memoryview) -> list[int]:
    return [symbol[4] for symbol in _SYMBOL.iter_unpack(table)]


def _headers(code: bytes) -> list[tuple[int, ...]]:
    (start,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    count = count or _SECTION.unpack_from(code, start)[5]
    return [_SECTION.unpack_from(code, start + n * _SECTION.size) for n in range(count)]


def _read(code: bytes) -> Elf:
    headers, (names_at,) = _headers(code), struct.unpack_from("<H", code, 62)
    names = headers[headers[0][6] if names_at == _NO_ROOM else names_at][4]

    def string(at: int) -> str:
        return code[at : code.index(0, at)].decode(errors="replace")

    def home(kind: int, section: int) -> str:
        return string(names + headers[section][0]) if section < len(headers) and kind & 15 != _NAMES_A_SECTION else ""

    sections, symbols, addresses, homes, variables = {}, [], [], [], {}
    for name, kind, flags, _, offset, size, link, *_ in headers:
        data = memoryview(code)[offset : offset + (0 if kind == _NOBITS else size)]
        sections[string(names + name)] = Section(flags, size, data)
        if kind == _SYMTAB:
            symbols = [string(headers[link][4] + symbol[0]) for symbol in _SYMBOL.iter_unpack(data)]
            addresses = symbol_addresses(data)
            homes = [home(symbol[1], symbol[3]) for symbol in _SYMBOL.iter_unpack(data)]
            named = zip(symbols, _SYMBOL.iter_unpack(data), strict=True)
            variables = {own: one[5] for own, one in named if one[1] & 15 in (_NAMES_DATA, _NAMES_CUDA_DATA) and one[3]}
    return Elf(sections, symbols, addresses, homes, variables)
