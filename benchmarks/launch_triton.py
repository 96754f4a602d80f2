"""Triton's versions of the kernels in launch_kernels/."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, z, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(z + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def blend(a, b, c, d, e, f, g, wa, wb, wc, wd, we, wf, wg, z, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    inside = i < n
    total = wa * tl.load(a + i, inside) + wb * tl.load(b + i, inside) + wc * tl.load(c + i, inside)
    total += wd * tl.load(d + i, inside) + we * tl.load(e + i, inside) + wf * tl.load(f + i, inside)
    tl.store(z + i, total + wg * tl.load(g + i, inside), inside)


@triton.jit
def copy_tiles(descriptor, z):
    top = tl.program_id(0) * 32
    offsets = (top + tl.arange(0, 32))[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(z + offsets, descriptor.load([top, 0]))
