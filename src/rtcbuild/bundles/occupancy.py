"""How many blocks of a kernel a multiprocessor holds, worked out without a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from rtcbuild.runtime.records import Image
from rtcbuild.runtime.targets import Target

WARP = 32
MAX_BLOCK = 1024
_KIB = 1024
_REGISTER_FILE = 64 * _KIB
_REGISTER_UNIT = 256  # A warp is given registers this many at a time.
_SCHEDULERS = 4  # Each has an equal part of the register file, and a warp lives wholly in one part.


@dataclass(frozen=True)
class _Multiprocessor:
    warps: int
    blocks: int
    shared_kib: int
    block_shared_kib: int  # The most that one block can opt in to.
    barriers: int | None = None  # None where they never run out.
    block_registers: int = _REGISTER_FILE
    schedulers: int = _SCHEDULERS


_MULTIPROCESSORS = {
    50: _Multiprocessor(64, 32, 64, 48),
    52: _Multiprocessor(64, 32, 96, 48),
    53: _Multiprocessor(64, 32, 64, 48, block_registers=32 * _KIB),
    60: _Multiprocessor(64, 32, 64, 48, schedulers=2),
    61: _Multiprocessor(64, 32, 96, 48),
    62: _Multiprocessor(64, 32, 64, 48, block_registers=32 * _KIB),
    70: _Multiprocessor(64, 32, 96, 96),
    72: _Multiprocessor(64, 32, 96, 96),
    75: _Multiprocessor(32, 16, 64, 64),
    80: _Multiprocessor(64, 32, 164, 163),
    86: _Multiprocessor(48, 16, 100, 99),
    87: _Multiprocessor(48, 16, 164, 163),
    88: _Multiprocessor(48, 16, 100, 99),
    89: _Multiprocessor(48, 24, 100, 99),
    90: _Multiprocessor(64, 32, 228, 227, barriers=64),
    100: _Multiprocessor(64, 32, 228, 227, barriers=64),
    101: _Multiprocessor(48, 24, 228, 227, barriers=24),
    103: _Multiprocessor(64, 32, 228, 227, barriers=32),
    107: _Multiprocessor(32, 16, 228, 227, barriers=16),
    110: _Multiprocessor(48, 24, 228, 227, barriers=24),
    120: _Multiprocessor(48, 24, 100, 99, barriers=24),
    121: _Multiprocessor(48, 24, 100, 99, barriers=24),
}


@dataclass(frozen=True)
class Occupancy:
    """What one multiprocessor holds. `limit` is "threads", "blocks", "registers", "shared memory" or "barriers"."""

    fraction: float  # Of the warps that it has room for.
    blocks: int
    limit: str


def max_threads(target: Target, registers: int | None, launch_bounds: int | None = None) -> int | None:
    """Return the largest block that an image can be launched with."""
    if target.kind != "cubin" or registers is None:
        return launch_bounds
    known = _multiprocessor(target)
    warps = _warps_in(known.block_registers if known else _REGISTER_FILE, registers, _SCHEDULERS)
    return min(warps * WARP, launch_bounds or MAX_BLOCK, MAX_BLOCK)


def max_shared(target: Target) -> int | None:
    """Return the most shared memory, static and dynamic together, that one block can have."""
    known = _multiprocessor(target)
    return known.block_shared_kib * _KIB if known else None


def occupancy(
    target: Target, *, registers: int | None, shared_bytes: int | None, block_threads: int, barriers: int | None = None
) -> Occupancy | None:
    """Return the occupancy on the target's own GPU. `shared_bytes` is static and dynamic together."""
    known = _multiprocessor(target)
    if known is None or registers is None or shared_bytes is None or block_threads < 1:
        return None
    warps = -(-block_threads // WARP)
    # In a tie the first is named, so a resource is blamed only where using less of it would help.
    blocks = {"threads": known.warps // warps if block_threads <= MAX_BLOCK else 0, "blocks": known.blocks}
    if registers:
        launches = warps <= _warps_in(known.block_registers, registers, _SCHEDULERS)
        blocks["registers"] = _warps_in(_REGISTER_FILE, registers, known.schedulers) // warps if launches else 0
    reserved, unit = (_KIB, 128) if target.cc >= 80 else (0, 256)
    if allocated := _round_up(shared_bytes + reserved, unit):
        launches = shared_bytes <= known.block_shared_kib * _KIB
        blocks["shared memory"] = known.shared_kib * _KIB // allocated if launches else 0
    if barriers and known.barriers:
        blocks["barriers"] = known.barriers // barriers
    limit = min(blocks, key=blocks.__getitem__)
    return Occupancy(blocks[limit] * warps / known.warps, blocks[limit], limit)


def best_block(
    target: Target,
    *,
    registers: int | None,
    shared_bytes: int | None,
    launch_bounds: int | None = None,
    barriers: int | None = None,
) -> int | None:
    """Return the block size that keeps the most threads resident; of equals, the largest."""
    largest = max_threads(target, registers, launch_bounds) or 0
    best, most = None, 0
    for threads in (largest, *range(largest // WARP * WARP, 0, -WARP)):
        found = occupancy(
            target, registers=registers, shared_bytes=shared_bytes, block_threads=threads, barriers=barriers
        )
        if found and found.blocks * threads > most:
            best, most = threads, found.blocks * threads
    return best


def limited_by(image: Image) -> str | None:
    """Name what keeps an image's occupancy under 100%; None if it is full or not known."""
    if image.occupancy is None or image.occupancy >= 1 or not image.block_threads:
        return None
    return _limit(
        Target(image.target),
        image.registers,
        image.shared_bytes,
        image.block_threads,
        image.max_threads,
        image.occupancy,
    )


@lru_cache(maxsize=4096)
def _limit(
    target: Target, registers: int | None, shared_bytes: int | None, block: int, largest: int | None, fraction: float
) -> str | None:
    def at_best(shared_bytes: int | None) -> float:
        best = best_block(target, registers=registers, shared_bytes=shared_bytes) or 0
        found = occupancy(target, registers=registers, shared_bytes=shared_bytes, block_threads=best)
        return found.fraction if found else 0

    static = occupancy(target, registers=registers, shared_bytes=shared_bytes, block_threads=block)
    if static is None:
        return None
    if static.blocks and block > (largest or MAX_BLOCK):
        return "launch bounds"
    if fraction < static.fraction - 0.005:
        return "dynamic shared memory or barriers"  # An image records neither, and nothing else is left.
    if static.limit not in ("threads", "blocks"):
        return static.limit
    # The block may already be the best that a resource allows.
    if at_best(shared_bytes) > static.fraction:
        return "block size"
    return "shared memory" if at_best(0) > static.fraction else "registers"


def _multiprocessor(target: Target) -> _Multiprocessor | None:
    return _MULTIPROCESSORS.get(target.cc) if target.kind == "cubin" else None


def _warps_in(file: int, registers: int, schedulers: int) -> int:
    return file // schedulers // _round_up(max(registers, 1) * WARP, _REGISTER_UNIT) * schedulers


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
