name: gpu_tests
archs: [sm_75, sm_80, sm_90, sm_100, sm_120, compute_75]

kernels:
  add:
    source: kernels.cu
    entry: add<{{ T }}>
    dtypes: [float16, bfloat16, float32, complex64]
    args:
      x: in T[*n]
      y: in T[*n]
      z: out T[*n]
      n: int32
    launch: {size: n}

  slow_fill:
    source: kernels.cu
    args:
      x: inout float32[*n]
      value: float32
      n: int32
    launch: {size: n}

  store:
    source: kernels.cu
    entry: store<{{ T }}>
    archs: [compute_75]
    dtypes: [bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64,
             complex64, complex128, float8_e4m3fn, float8_e5m2]
    args:
      value: T
      y: inout T[1]
    launch: {grid: 1, block: 1}

  increment:
    source: kernels.cu
    args:
      counter: inout int64[1]
      step: int64
    launch: {grid: 1, block: 1}

  count_positive:
    source: kernels.cu
    args:
      x: in float32[*n]
      tally: scratch zeroed int32[2]
      count: out int32[]
      n: int32
    launch: {size: n}

  reverse:
    source: kernels.cu
    args:
      x: in float32[n]
      y: out float32[n]
      n: int32
    launch: {grid: 1, block: 256, shared: 4 * n}

  densify:
    source: kernels.cu
    args:
      x: in strided float32[*n]
      lx: layout := x
      y: out float32[*n]
    launch: {size: n}

  hungry:
    source: kernels.cu
    entry: hungry<{{ LIVE }}>
    params:
      LIVE: [8, 100]
    args:
      x: inout float32[LIVE, 1024]
      index: int32 = 0
    launch: {grid: 8, block: 128}

  crash:
    source: kernels.cu
    args: {}
    launch: {grid: 1, block: 1}
