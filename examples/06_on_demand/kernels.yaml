name: on_demand
archs: [sm_80, sm_90, compute_80]  # For `rtcbuild build`. `rtcbuild.jit` compiles for the GPU that it finds.

kernels:
  row_sum:
    doc: Sums the activation of each row. The width is a constant, so the loop unrolls.
    source: row_sum.cu
    entry: row_sum<{{ cols }}>
    link: [activation.cu]
    params:
      cols: [4, 8]  # The dimension of this name chooses. Under `jit` it may be any size.
    args:
      x: in float32[rows, cols]
      y: out float32[rows]
      rows: int32
    launch: {size: rows}
