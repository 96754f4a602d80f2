# Triton functions, compiled with no GPU. The bundle runs where Triton is not installed.
name: triton_ops
archs: [sm_80, sm_90, compute_80]

kernels:
  softmax:
    triton: kernels.py:softmax_kernel
    dtypes: [float16, float32]
    tune: {BLOCK: [1024, 4096], num_warps: [4, 8]}
    when: cols <= BLOCK
    divisible: [x, y, cols]
    args:
      x: in T[*rows, cols]
      y: out T[*rows, cols]
      cols: int32
    launch: {grid: rows}
    test:
      reference: reference.py:softmax
      shapes: [{rows: 5, cols: 781}, {rows: 64, cols: 4096}]

  matmul:
    triton: kernels.py:matmul_kernel
    dtypes: [float16]
    let: {BM: 128, BN: 128, BK: 64, num_warps: 8, num_stages: 3}
    require: max(m * stride(a, 0), k * stride(a, 1), k * stride(b, 0), n * stride(b, 1), m * n) < 2**31
    divisible: [a, b, c, n, k, a_row, b_row]
    args:
      a: in strided T[m, k]
      b: in strided T[k, n]
      c: out T[m, n]
      m: int32
      n: int32
      k: int32
      a_row: int32 := stride(a, 0)
      a_column: int32 := stride(a, 1)
      b_row: int32 := stride(b, 0)
      b_column: int32 := stride(b, 1)
    launch: {grid: "cdiv(m, BM) * cdiv(n, BN)"}
    test:
      reference: reference.py:matmul
      shapes: [{m: 200, n: 256, k: 96}, {m: 33, n: 77, k: 50}]
      atol: 0.02
