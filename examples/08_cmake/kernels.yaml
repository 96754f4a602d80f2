name: ops
archs: [sm_80, sm_90, compute_80]

kernels:
  binary:
    doc: z = x op y.
    template: ../01_first/templates/binary.cu.j2
    dtypes: [float16, float32]
    params:
      op: {add: a + b, mul: a * b}
    tune:
      VEC: [4, 1]
    when: n % VEC == 0 and aligned(x, VEC * T.size) and aligned(y, VEC * T.size) and aligned(z, VEC * T.size)
    args:
      x: in T[*n]
      y: in T[*n]
      z: out T[*n]
      n: int64
    launch: {grid: "cdiv(n, 256 * VEC)", block: 256}

  total:
    doc: Sums an array.
    source: ../03_reductions/kernels.cu
    let:
      blocks: max(1, min(cdiv(n, 256), 4 * sm_count))
    args:
      x: in float32[*n]
      partial: scratch float32[blocks]
      finished: scratch zeroed uint32[]
      sum: out float32[]
      n: int64
    launch: {grid: blocks, block: 256}
