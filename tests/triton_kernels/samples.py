"""Kernels that use each thing that Triton decides about a launch. The GPU tests run them too."""

SOURCE = """
import triton
import triton.language as tl


@triton.jit
def scale(x, bias, y, nothing, by, step, n, BLOCK: tl.constexpr, ACC: tl.constexpr, NEGATE: tl.constexpr = False):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i * step, mask=i < n).to(ACC) * by
    if bias is not None:
        value += tl.load(bias + i, mask=i < n)
    if nothing is not None or NEGATE:
        value = -value
    tl.store(y + i, value, mask=i < n)


@triton.jit
def square(x, y, n, TILE: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [n, TILE], [TILE, 1], [TILE, TILE])
    target = tl.make_tensor_descriptor(y, [n, TILE], [TILE, 1], [TILE, TILE])
    tile = source.load([tl.program_id(0) * TILE, 0])
    target.store([tl.program_id(0) * TILE, 0], tile * tile)


@triton.jit
def paired(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) + tl.num_programs(0), mask=i < n)
"""
SPEC = """
name: sample
archs: [sm_90]
kernels:
  scale:
    triton: k.py:scale
    dtypes: [float16]
    let: {BLOCK: 512, ACC: T.acc, num_warps: 2}
    divisible: [x, y, n]
    args:
      x: in strided T[n]
      bias: in optional T[n]
      y: out T[n]
      nothing: null
      by: float32 = 2
      step: int64 := stride(x, 0)
      n: int32
    launch: {grid: "cdiv(n, BLOCK)"}
  square:
    triton: k.py:square
    let: {TILE: 32}
    divisible: []
    args: {x: "in float32[n, TILE]", y: "out float32[n, TILE]", n: int32}
    require: aligned(x, 16) and aligned(y, 16)
    launch: {grid: "cdiv(n, TILE)"}
  paired:
    triton: k.py:paired
    let: {BLOCK: 1024, num_ctas: 2}
    divisible: []
    args: {x: "in float32[n]", y: "out float32[n]", n: int32}
    launch: {grid: "cdiv(n, BLOCK)"}
"""
