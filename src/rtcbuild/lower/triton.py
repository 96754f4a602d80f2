"""Emits the parts of a launch that Triton decided: the block, shared memory, clusters and its hidden parameters."""

from __future__ import annotations

from rtcbuild.compilers.jobs import FixedLaunch
from rtcbuild.lower.assembler import Operand
from rtcbuild.lower.expressions import Expressions
from rtcbuild.lower.interface import TRITON_SCRATCH
from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import error, quote


def fixed_geometry(values: Expressions, fixed: FixedLaunch) -> None:
    """The spec's grid counts Triton's programs, and with `num_ctas` each of those is a cluster."""
    code, kernel = values.code, values.interface.kernel
    grid = kernel.launch.grid if kernel.launch else ()
    code.emit("SHARED", fixed.shared)
    code.emit("BLOCK", fixed.threads, 1, 1)
    message = f"Triton compiled it for blocks of {fixed.threads} threads; leave block= out"
    code.emit("REQUIRE_EQUAL", code.emit("AUTO_BLOCK"), fixed.threads, message=message)
    if fixed.scratch or fixed.cluster > 1:
        why = "its scratch memory" if fixed.scratch else "its clusters"
        if not grid:
            raise error(kernel.at, f"{quote(kernel.name)} needs a 'grid' under 'launch', by which {why} can be sized")
        # The grid stays empty here unless the caller has given one, whose size no instruction can read.
        code.emit("GRID", 0, 0, 0)
        message = f"{why} must be sized by the spec's grid; leave grid= out"
        code.check("REQUIRE", code.negation(code.emit("HAS_BLOCKS")), message)
    if fixed.cluster > 1:
        code.emit("CLUSTER", fixed.cluster, 1, 1)
    if not grid:
        return
    blocks: list[Operand] = [*map(values.integer, grid), *[1] * (3 - len(grid))]
    blocks[0] = values.arithmetic("MULTIPLY", blocks[0], fixed.cluster, grid[0])
    code.emit("GRID", *blocks)
    if fixed.scratch:
        slot = values.interface.slot[TRITON_SCRATCH]
        code.emit("NEW_ARRAY", slot, dtypes.CODES["uint8"], 1)
        for size in (*blocks, fixed.scratch):
            code.emit("EXTEND", slot, size, message="Triton's scratch memory for this grid {e0}")


def hidden_parameters(values: Expressions, fixed: FixedLaunch) -> None:
    """Add the pointers that follow the source's parameters. The first is to scratch memory, and the rest are null."""
    code = values.code
    offsets = [code.reserve(8) for _ in range(fixed.hidden)]
    code.parameters += offsets
    if fixed.scratch:
        code.emit("PACK_POINTER", values.interface.slot[TRITON_SCRATCH], offsets[0])
