# Kernels so small that the time of a call is the host's.
name: launch
archs: [sm_80, sm_90, sm_100, sm_120, compute_90]

kernels:
  add: &add
    source: kernels.cu
    entry: add<{{ T }}>
    dtypes: [float32, float64]
    tune:
      BLOCK: [256, 128]
    when: aligned(x, 16) and aligned(y, 16) and aligned(z, 16)
    args:
      x: in T[*n]
      y: in T[*n]
      z: out T[*n]
      n: int32
    launch:
      grid: cdiv(n, BLOCK)
      block: BLOCK

  add_tuned: *add  # launch.py gives it tuning results.

  add_thrice:  # With no scratch, whose cost is the driver's.
    dtypes: [float32, float64]
    inputs:
      x: in T[*n]
      y: in T[*n]
      z: out T[*n]
    steps: [add, {run: add, with: {x: y, y: x}}, {run: add, if: n > 8}]

  blend:
    source: kernels.cu
    args:
      a: in float32[n]
      b: in float32[n]
      c: in float32[n]
      d: in float32[n]
      e: in float32[n]
      f: in float32[n]
      g: in float32[n]
      wa: float32
      wb: float32
      wc: float32
      wd: float32
      we: float32
      wf: float32
      wg: float32
      z: out float32[n]
      n: int32
    launch:
      grid: cdiv(n, 256)
      block: 256

  copy_tiles:
    source: tiles.cu
    include_dirs: [../../examples/04_hopper]
    archs: [sm_90, sm_100, sm_120, compute_90]
    inputs:
      x: in float32[rows, 32]
    args:
      map: {tensormap: x, box: [32, 32]}
      z: out float32[rows, 32]
    require: rows % 32 == 0
    launch:
      grid: rows // 32
      block: 128
