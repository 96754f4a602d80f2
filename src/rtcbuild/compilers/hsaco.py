"""Read an AMD code object: what each kernel uses, and what its variables point at."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, TypeVar

from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.elf import malformed, read_elf, symbol_addresses
from rtcbuild.compilers.jobs import Resources

_METADATA = 32  # NT_AMDGPU_METADATA
_T = TypeVar("_T")


def hsaco_resources(code: bytes) -> dict[str, Resources]:
    """Return the resources of each kernel by symbol."""
    return _by_kernel(code, _resources)


def parameter_sizes(code: bytes) -> dict[str, list[int]]:
    """The runtime supplies the hidden ones."""

    def sizes(kernel: Any) -> list[int]:
        return [_count(one[".size"]) for one in kernel.get(".args", ()) if not one[".value_kind"].startswith("hidden_")]

    return _by_kernel(code, sizes)


def _resources(kernel: Any) -> Resources:
    return Resources(
        registers=_count(kernel[".vgpr_count"]),
        scalar_registers=_count(kernel[".sgpr_count"]),
        shared_bytes=_count(kernel[".group_segment_fixed_size"]),
        stack_bytes=None if kernel.get(".uses_dynamic_stack") else _count(kernel[".private_segment_fixed_size"]),
        spill_bytes=4 * (_count(kernel[".vgpr_spill_count"]) + _count(kernel[".sgpr_spill_count"])),
        launch_bounds=_count(kernel[".max_flat_workgroup_size"]),
    )


def _by_kernel(code: bytes, read: Callable[[Any], _T]) -> dict[str, _T]:
    try:
        import msgpack
    except ImportError:
        raise CompileFailure.saying("AMD targets need msgpack", advice="Run `pip install msgpack`.") from None
    try:
        return {str(kernel[".name"]): read(kernel) for kernel in msgpack.unpackb(_metadata(code))["amdhsa.kernels"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise malformed("its AMD metadata is damaged") from None


def hsaco_pointers(code: bytes) -> dict[str, str]:
    """Return the variables that start as the address of a symbol, and that symbol."""
    elf = read_elf(code)
    names = dict(zip(elf.addresses, elf.symbols, strict=True))
    if ".rela.dyn" not in elf.sections:
        return {}
    try:
        bases = symbol_addresses(elf.sections[".dynsym"].data)
        return {
            names.get(place, ""): names.get(bases[symbol] + addend, "")
            for place, _, symbol, addend in struct.iter_unpack("<QIIq", elf.sections[".rela.dyn"].data)
        }
    except (struct.error, KeyError, IndexError):
        raise malformed("its relocations are damaged") from None


def _count(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise ValueError(value)
    return value


def _metadata(code: bytes) -> bytes:
    notes, at = read_elf(code).sections[".note"].data, 0
    while at + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from("<III", notes, at)
        at += 12 + (name_size + 3) // 4 * 4
        if kind == _METADATA:
            return bytes(notes[at : at + size])
        at += (size + 3) // 4 * 4
    raise malformed("it has no AMD metadata")
