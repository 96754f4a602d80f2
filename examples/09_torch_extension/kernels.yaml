name: extension
archs: [sm_80, sm_90, compute_80]

kernels:
  silu_and_mul:
    doc: The extension's kernel. What its launcher checked, allocated and dispatched on is stated here.
    source: csrc/activation.cu
    compat: torch
    entry: activation::silu_and_mul_kernel<{{ T }}>   # T is c10::Half, c10::BFloat16 or float.
    dtypes: [float16, bfloat16, float32]
    args:
      out: out T[*rows, width]
      input: in T[*rows, both]
      width: int32 := both // 2
    require: both % 2 == 0
    launch: {grid: rows, block: "min(width, 1024)"}
