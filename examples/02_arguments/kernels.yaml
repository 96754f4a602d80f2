name: arguments
archs: [sm_80, sm_90, compute_80]

kernels:
  rescale:
    doc: Scales, shifts and clamps. The caller passes the struct's bytes.
    source: kernels.cu
    args:
      x: in float32[*n]
      p: struct
      y: out float32[*n]
      n: int32
    launch: {size: n}

  gather:
    doc: Picks rows of a table. The struct is filled field by field, at the offsets that the compiler reports.
    source: kernels.cu
    args:
      p:
        struct:
          table.data: in float32[rows, cols]
          table.rows: int32
          table.cols: int32
          ids: in int32[n]
          picked: out float32[n, cols]
    launch: {grid: n, block: 128}

  densify:
    doc: Copies any view, of any rank, into a contiguous array.
    source: kernels.cu
    args:
      x: in strided float32[*n]
      lx: layout := x
      y: out float32[*n]
    launch: {size: n}

  cubic:
    doc: Evaluates a polynomial whose coefficients the call puts in constant memory.
    source: kernels.cu
    args:
      x: in float32[*n]
      y: out float32[*n]
      n: int32
    globals:
      coefficients: in float32[4]
    launch: {size: n}

  scale:
    doc: y = alpha * x for complex and 8-bit numbers. `y=x` works in place.
    source: kernels.cu
    entry: scale<{{ T }}, {{ T.acc }}>
    dtypes: [complex64, float8_e4m3fn]
    args:
      alpha: T
      x: in T[*n]
      y: {type: "out T[*n]", alias: x}
      n: int32
    launch: {size: n}
