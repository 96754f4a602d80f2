# Every later version must build this, and open frozen.rtcb, which version 0.1.0 built from it. Never edit this folder.
version: 1
name: frozen
archs: [sm_80, sm_90a, compute_80]

kernels:
  scale:
    doc: y = alpha * x, or alpha + x.
    template: scale.cu.j2
    dtypes: [float16, float32]
    params:
      op: {mul: alpha * a, add: alpha + a}
    tune:
      BLOCK: [256, 128]
    when: cols % 4 == 0 or BLOCK == 128
    require: cols < 2**20
    args:
      x: in T[*rows, cols]
      y: {type: "out T[*rows, cols]", alias: x}
      alpha: T.acc = 0.75
      cols: int32
    launch: {grid: [cdiv(cols, BLOCK), rows], block: BLOCK}
    budget: {spill_bytes: 0}

  gather:
    source: kernels.cu
    args:
      p: {struct: {x: "in strided float32[n]", step: "int64 := stride(x, 0)"}}
      lx: layout := x
      bias: in optional float32[n]
      tally: scratch zeroed uint32[2]
      y: out zeroed float32[n]
    globals:
      gain: float32 = 2
    launch: {size: n, max_waves: 2}

  tiled:
    source: kernels.cu
    archs: [sm_90a]
    inputs:
      x: in float32[rows, 32]
    args:
      map: {tensormap: x, box: [8, 32], swizzle: 128}
    launch: {grid: 2, cluster: 2, block: 32, shared: 64 * 1024, pdl: true}

  plain:
    source: kernels.cu
    args:
      x: in float32[rows, cols]
    launch: {grid: "min(rows, max_active_blocks)", block: 32, cooperative: true}

  either:
    one_of: [tiled, plain]

  fill:
    source: kernels.cu
