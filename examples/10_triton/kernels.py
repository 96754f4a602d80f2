"""Triton kernels as they are usually written. Nothing here is particular to rtcbuild."""

import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, y, cols, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * cols
    column = tl.arange(0, BLOCK)
    row = tl.load(x + start + column, mask=column < cols, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + start + column, powers / tl.sum(powers), mask=column < cols)


@triton.jit
def tile_of(program, tiles_down, tiles_across, GROUP: tl.constexpr):
    """Neighbouring programs take tiles from a few rows, so that they find each other's loads in the L2 cache."""
    top = program // (GROUP * tiles_across) * GROUP
    height = tl.minimum(tiles_down - top, GROUP)
    within = program % (GROUP * tiles_across)
    return top + within % height, within // height


@triton.jit
def matmul_kernel(
    a, b, c, m, n, k, a_row, a_column, b_row, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    down, across = tile_of(tl.program_id(0), tl.cdiv(m, BM), tl.cdiv(n, BN), 8)
    rows, columns, depth = down * BM + tl.arange(0, BM), across * BN + tl.arange(0, BN), tl.arange(0, BK)
    a += (rows % m)[:, None] * a_row + depth[None, :] * a_column
    b += depth[:, None] * b_row + (columns % n)[None, :] * b_column
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        left = tl.load(a, mask=depth[None, :] < k - done, other=0.0)
        right = tl.load(b, mask=depth[:, None] < k - done, other=0.0)
        total = tl.dot(left, right, total)
        a += BK * a_column
        b += BK * b_row
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(c.dtype.element_ty), mask=inside)
