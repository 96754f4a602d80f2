name: matmul
include_dirs: [../04_hopper]  # For tma.cuh.

kernels:
  matmul:
    doc: c = a @ b.T, accumulated and returned in float32.
    one_of: [matmul_tma, matmul_plain]

  matmul_tma:
    template: matmul_tma.cu.j2
    archs: [sm_90a]
    dtypes: [float16, bfloat16]
    tune:
      STAGES: [4, 2]
    inputs:
      a: in T[m, k]
      b: in T[n, k]
    args:
      a_map: {tensormap: a, box: [64, 64], swizzle: 128}
      b_map: {tensormap: b, box: [64, 64], swizzle: 128}
      c: out float32[m, n]
      m: int32
      n: int32
      k: int32
    launch:
      grid: [cdiv(n, 64), cdiv(m, 64)]
      block: 128
      shared: {sizeof: Pipeline}
    budget: {spill_bytes: 0}

  matmul_plain:
    source: matmul_plain.cu
    entry: matmul<{{ T }}>
    archs: [sm_80, sm_90, compute_80]
    dtypes: [float16, bfloat16]
    args:
      a: in T[m, k]
      b: in T[n, k]
      c: out float32[m, n]
      m: int32
      n: int32
      k: int32
    launch:
      grid: [cdiv(n, 16), cdiv(m, 16)]
      block: [16, 16]
