name: gated
archs: [sm_75, sm_80, sm_90, sm_100, sm_120, compute_75]

kernels:
  swiglu:
    doc: silu(gate) * up, where gate and up are the two halves of the last dimension.
    source: cuda/swiglu.cu
    entry: swiglu<{{ T }}>
    dtypes: [float16, float32]
    require: cols % 2 == 0
    args:
      x: in T[*rows, cols]
      y: out T[*rows, width]
      width: int32 := cols // 2
      n: int32 := rows * width
    launch: {size: n}

  swiglu_backward:
    doc: The gradient of swiglu's input, given that of its output.
    source: cuda/swiglu.cu
    entry: swiglu_backward<{{ T }}>
    dtypes: [float16, float32]
    require: cols % 2 == 0
    args:
      x: in T[*rows, cols]
      dy: in T[*rows, width]
      dx: out T[*rows, cols]
      width: int32 := cols // 2
      n: int32 := rows * width
    launch: {size: n}
