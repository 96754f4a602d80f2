name: operators
archs: [compute_75]

kernels:
  scale:
    source: kernels.cu
    entry: scale<{{ T }}>
    dtypes: [float32, bfloat16]
    args:
      x: in T[*n]
      bias: in optional T[*n]
      y: out T[*n]
      by: float32 = 2
      n: int32
    launch: {size: n}

  accumulate:
    source: kernels.cu
    args:
      total: inout float32[*n]
      x: in float32[*n]
      before: out optional float32[*n]
      n: int32
    launch: {size: n}

  sample:
    source: kernels.cu
    entry: sample<{{ density }}>
    params:
      density: {half: 2, third: 3}
    args:
      x: in float32[n]
      kept: out float32[count]
      where: out optional int32[count]
      count: int32 := cdiv(n, density)
    launch: {size: count}

  ramp:
    source: kernels.cu
    entry: ramp<{{ T }}>
    dtypes: [float32, int32]
    args:
      y: out T[n]
      n: int32
      start: T = 0
    launch: {size: n}

  per_sm:
    source: kernels.cu
    args:
      x: in float32[n]
      y: out float32[sm_count]
    launch: {grid: sm_count, block: 1}

  bare:
    source: kernels.cu
