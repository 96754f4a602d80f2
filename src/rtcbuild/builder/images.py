"""Make a kernel's record and images from what the compiler and `lower` said."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rtcbuild import lower
from rtcbuild.builder.compiling import Compiled
from rtcbuild.builder.requests import ImageRequest
from rtcbuild.bundles import occupancy
from rtcbuild.bundles.pages import Numbering
from rtcbuild.compilers.jobs import Function
from rtcbuild.plan import Variant
from rtcbuild.runtime.records import Image, KernelRecord
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.model import KernelSpec

# The blocks that the launcher tries for a `size`, in its order. A test holds the two to the same choice.
_SIZED_BLOCKS = (256, 128, 512, 1024, 64, 32)


@dataclass(frozen=True, eq=False)
class CompiledFunction:
    """One image's share of a finished unit."""

    request: ImageRequest
    function: Function
    compiled: Compiled


@dataclass(frozen=True, eq=False)
class BuiltImage:
    """An image, and what the spec fixes about its launch; None where the call decides."""

    image: Image
    piece: CompiledFunction
    block_threads: int | None
    dynamic_shared: int | None
    is_launch_known: bool  # So the image's occupancy is that of every call.


def pieces(finished: Sequence[Compiled]) -> list[CompiledFunction]:
    return [
        CompiledFunction(request, compiled.module.functions[position], compiled)
        for compiled in finished
        for request, position in zip(compiled.unit.requests, compiled.unit.positions, strict=True)
    ]


def assemble(
    kernel: KernelSpec, parts: Sequence[CompiledFunction], tuning: Sequence[Mapping[str, Any]] = ()
) -> tuple[KernelRecord, list[BuiltImage]]:
    """Hold the compiled functions against the spec, and return the kernel's record and an image for each piece."""
    lowered = lower.lower_kernel(kernel, [(p.request.variant, p.request.job.target, p.function) for p in parts])
    built = []
    for piece, launch in zip(parts, lowered.images, strict=True):
        block = None if launch.sized else launch.block_threads
        image = _image(piece, launch.program, block, launch.dynamic_shared, launch.sized)
        is_known = launch.dynamic_shared is not None and (launch.sized or block is not None)
        built.append(BuiltImage(image, piece, block, launch.dynamic_shared, is_known))
    return KernelRecord(kernel.name, kernel.doc, lower.axis_records(kernel), lowered.call, tuning=tuning), built


def one_of_record(kernel: KernelSpec, alternatives: Sequence[KernelRecord]) -> KernelRecord:
    call = lower.lower_one_of(kernel, alternatives)
    return KernelRecord(kernel.name, kernel.doc, lower.axis_records(kernel), call, one_of=kernel.one_of)


def operation_record(
    kernel: KernelSpec, operation: lower.Operation, variants: Sequence[Variant], tuning: Sequence[Mapping[str, Any]]
) -> KernelRecord:
    axes = lower.axis_records(kernel)
    numbering = Numbering(axes)
    call = operation.call(variants, lambda variant: numbering.number(variant.labels) or 0)
    return KernelRecord(kernel.name, kernel.doc, axes, call, tuning=tuning)


def _image(piece: CompiledFunction, program: str, block: int | None, dynamic_shared: int | None, sized: bool) -> Image:
    variant, target, used = piece.request.variant, piece.request.job.target, piece.function.resources
    shared = None if used.shared_bytes is None else used.shared_bytes + (dynamic_shared or 0)
    block, fraction = _occupancy(target, used.registers, shared, used.launch_bounds, used.barriers, block, sized)
    return Image(
        kernel=variant.kernel.name,
        axes=variant.labels,
        target=target.name,
        kind=target.kind,
        symbol=piece.function.symbol,
        min_driver=piece.compiled.module.cuda,
        program=program,
        module=piece.compiled.unit.key,
        read=piece.compiled.read,
        registers=used.registers,
        scalar_registers=used.scalar_registers,
        shared_bytes=used.shared_bytes,
        stack_bytes=used.stack_bytes,
        spill_bytes=used.spill_bytes,
        max_threads=occupancy.max_threads(target, used.registers, used.launch_bounds),
        occupancy=fraction,
        ptx_registers=used.ptx_registers,
        block_threads=block,
    )


@lru_cache(maxsize=4096)
def _occupancy(
    target: Target,
    registers: int | None,
    shared: int | None,
    launch_bounds: int | None,
    barriers: int | None,
    block: int | None,
    sized: bool,
) -> tuple[int | None, float | None]:
    """Return the block size and the occupancy with it. Where the call decides the block, it is the best one."""

    def resident(threads: int) -> int:
        found = occupancy.occupancy(
            target, registers=registers, shared_bytes=shared, block_threads=threads, barriers=barriers
        )
        return found.blocks * threads if found else 0

    if sized and (largest := occupancy.max_threads(target, registers, launch_bounds)):
        best = max([threads for threads in _SIZED_BLOCKS if threads <= largest] or [largest], key=resident)
        block = best if resident(best) else None
    block = block or occupancy.best_block(
        target, registers=registers, shared_bytes=shared, launch_bounds=launch_bounds, barriers=barriers
    )
    found = occupancy.occupancy(
        target, registers=registers, shared_bytes=shared, block_threads=block or 0, barriers=barriers
    )
    if found is None:
        return block, None
    return block, 0.0 if launch_bounds and block and block > launch_bounds else found.fraction
