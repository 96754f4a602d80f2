"""Find what each kernel of a cubin uses, from the ELF file and the assembler's log."""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rtcbuild.compilers.elf import Elf, malformed, read_elf
from rtcbuild.compilers.jobs import Resources
from rtcbuild.runtime.targets import Target

# Attributes of the .nv.info sections.
_MAX_THREADS, _EXACT_THREADS, _STACK, _REGISTERS, _CLUSTER, _BARRIERS = 0x05, 0x10, 0x12, 0x2F, 0x3D, 0x4C
_EXPLICIT_CLUSTER, _BLOCKS_ARE_CLUSTERS = 0x3E, 0x5B
_PARAMETER, _LARGE_PARAMETER = 0x17, 0x45
_SIZED = 4  # The format of an attribute whose value follows its heading.
_DIRECT_CALLS, _POINTED_AT, _INDIRECT_CALLS = -1, -2, -3  # The parts of .nv.callgraph.
_UNKNOWN = 0xFFFFFFFF
_RESERVED_SHARED = 1024
_PROPERTIES = re.compile(
    r"Function properties for (\S+)\s[^\n]*?(\d{1,12}) bytes stack frame, (\d{1,12}) bytes spill s"
)


def cubin_resources(code: bytes, log: str, target: Target) -> dict[str, Resources]:
    """Return the resources of each kernel by symbol. `log` has the assembler's output for all the code."""
    elf = read_elf(code)
    figures = {
        (attribute, elf.symbols[words[0]]): words[1]
        for attribute, words in _attributes(elf, ".nv.info")
        if attribute in (_STACK, _REGISTERS) and len(words) == 2 and words[0] < len(elf.symbols)
    }
    calls, (frames, spills) = _calls(elf), _frames_and_spills(log)
    found = {}
    for symbol in elf.symbols:
        if f".text.{symbol}" not in elf.sections or f".nv.constant0.{symbol}" not in elf.sections:
            continue  # Only a kernel has a bank for its parameters.
        own = dict(_attributes(elf, f".nv.info.{symbol}"))
        threads = own.get(_MAX_THREADS) or own.get(_EXACT_THREADS) or ()
        block, cluster = _sizes(own.get(_EXACT_THREADS)), _sizes(own.get(_CLUSTER))
        implied = bool(block and cluster) and _EXPLICIT_CLUSTER not in own  # CUDA 12.9 has no attribute for it.
        stack = figures.get((_STACK, symbol))
        reached = _reached(symbol, calls)
        deepest = max((frames.get(name, 0) for name in reached - {symbol}), default=0)
        # Where a callee is recursive, the assembler leaves it out of the figure without a word. The linker warns.
        unbounded = (
            stack in (None, _UNKNOWN)
            or (stack or 0) < frames.get(symbol, 0) + deepest
            or f"entry function '{symbol}' cannot be statically determined" in log
        )
        # Only the log tells of spills, and it has nothing on code that came compiled. They would be on the stack.
        untold = symbol not in spills or any(f".text.{name}" in elf.sections for name in reached - spills.keys())
        spilled = sum(spills.get(name, 0) for name in reached)
        found[symbol] = Resources(
            registers=figures.get((_REGISTERS, symbol)),
            shared_bytes=_shared(elf, symbol, target),
            stack_bytes=None if unbounded else stack,
            spill_bytes=None if untold and (unbounded or stack) else spilled,
            launch_bounds=threads[0] * threads[1] * threads[2] if len(threads) == 3 else None,
            # CUDA 12 keeps the count in the flags of the code's section.
            barriers=own[_BARRIERS][0] if own.get(_BARRIERS) else elf.sections[f".text.{symbol}"].flags >> 20 & 0x1F,
            block=block,
            cluster=cluster,
            grid_counts_clusters=implied or _BLOCKS_ARE_CLUSTERS in own,
        )
    return found


def parameter_sizes(code: bytes, kernels: Iterable[str]) -> dict[str, list[int]]:
    elf, found = read_elf(code), {}
    for symbol in kernels:
        if f".nv.info.{symbol}" not in elf.sections:
            raise malformed(f"it does not describe {symbol}")
        # The second word has the position in its lower half, and the third has the size among its bits.
        sizes = {
            words[1] & 0xFFFF: words[2] >> 18 if attribute == _PARAMETER else words[2] & 0xFFFF
            for attribute, words in _attributes(elf, f".nv.info.{symbol}")
            if attribute in (_PARAMETER, _LARGE_PARAMETER) and len(words) == 3
        }
        if not all(map(sizes.get, range(len(sizes)))):
            raise malformed(f"the parameters of {symbol} are damaged")
        found[symbol] = [sizes[position] for position in range(len(sizes))]
    return found


def _sizes(words: tuple[int, ...] | None) -> tuple[int, int, int] | None:
    return (words[0], words[1], words[2]) if words and len(words) == 3 else None


def _attributes(elf: Elf, section: str) -> Iterator[tuple[int, tuple[int, ...]]]:
    data = elf.sections[section].data if section in elf.sections else b""
    at = 0
    while at + 4 <= len(data):
        form, attribute, value = struct.unpack_from("<BBH", data, at)
        at += 4
        if form != _SIZED:
            yield attribute, (value,)
            continue
        if at + value > len(data):
            raise malformed(f"{section} is cut short")
        yield attribute, struct.unpack_from(f"<{value // 4}I", data, at)
        at += value


def _shared(elf: Elf, symbol: str, target: Target) -> int:
    section = elf.sections.get(f".nv.shared.{symbol}")
    size = section.size if section else 0
    # From sm_90 the section starts with a part that the system reserves and the driver leaves out of its figure.
    return max(size - _RESERVED_SHARED, 0) if target.cc >= 90 else size


def _frames_and_spills(log: str) -> tuple[dict[str, int], dict[str, int]]:
    """Return both in bytes, by function. A callee that was assembled into a kernel is named as in the ELF file."""
    frames: dict[str, int] = {}
    spills: dict[str, int] = {}
    for part in [*log.split("Compiling entry function ")[1:], log]:
        kernel = part[1:].partition("'")[0] if part is not log else None
        for name, frame, stores in _PROPERTIES.findall(part):
            symbol = name if kernel in (None, name) else f"${kernel}${name}"
            frames[symbol], spills[symbol] = int(frame), int(stores)
    return frames, spills


def _calls(elf: Elf) -> dict[str, set[str]]:
    calls = defaultdict(set)
    for symbol in elf.symbols:
        if symbol.startswith("$"):  # $kernel$callee
            calls[symbol.split("$")[1]].add(symbol)
    if graph := elf.sections.get(".nv.callgraph"):
        part = 0
        for caller, callee in struct.iter_unpack("<Ii", graph.data[: len(graph.data) // 8 * 8]):
            if callee < 0:
                part = callee
            elif caller >= len(elf.symbols):
                raise malformed("its call graph is damaged")
            elif part == _DIRECT_CALLS and callee < len(elf.symbols):
                calls[elf.symbols[caller]].add(elf.symbols[callee])
            elif part == _POINTED_AT:  # Here the second number stands for a prototype.
                calls[f"({callee})"].add(elf.symbols[caller])
            elif part == _INDIRECT_CALLS:
                calls[elf.symbols[caller]].add(f"({callee})")
    return calls


def _reached(symbol: str, calls: dict[str, set[str]]) -> set[str]:
    reached, todo = {symbol}, [symbol]
    while todo:
        new = calls.get(todo.pop(), set()) - reached
        reached |= new
        todo += new
    return reached
