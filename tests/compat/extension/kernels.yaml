name: extension
archs: [sm_80, compute_80]
compat: torch

kernels:
  gate:
    source: ops.cu
    entry: ops::gate<{{ T }}, ops::leaky<{{ T }}>>
    dtypes: [float16, bfloat16, float32]
    args: {out: "out T[width]", x: "in T[2, width]", width: int32}
    launch: {size: width}

  row_sums:
    source: ops.cu
    entry: ops::row_sums<{{ T }}>
    dtypes: [float16, bfloat16, float32]
    args:
      rows:
        struct:
          data_: {type: "in strided T[m, n]", name: x}
          sizes_[0]: int32 := m
          sizes_[1]: int32 := n
          strides_[0]: int32 := stride(x, 0)
          strides_[1]: int32 := stride(x, 1)
      sums: out zeroed T[m]
    launch: {grid: m, block: 32}

  scale:
    source: ops.cu
    entry: ops::scale<ops::ScaleTraits<{{ T }}, 128>>
    dtypes: [float16]
    args:
      params:
        struct: {data: "inout T[count]", count: int32, factor: float32}
    require: count <= 128
    launch: {grid: 1, block: 128}
