name: hopper
archs: [sm_90, compute_90]

kernels:
  mirror:
    doc: Reverses each row. A cluster holds the row, and its blocks read one another's shared memory.
    source: kernels.cu
    require: cols % 256 == 0
    args:
      x: in float32[rows, cols]
      y: out float32[rows, cols]
    launch:
      grid: [cols // 256, rows]
      cluster: cols // 256
      block: 256

  mirror_1024:
    doc: The same for one width. Its cluster comes from `__cluster_dims__` in the source.
    source: kernels.cu
    args:
      x: in float32[rows, 1024]
      y: out float32[rows, 1024]
    launch:
      grid: [4, rows]
      block: 256

  rotate:
    doc: Moves each element one place on. It may start before the launch ahead of it has finished.
    source: kernels.cu
    args:
      x: in float32[n]
      y: out float32[n]
      n: int32
    launch: {size: n, pdl: true}

  transpose:
    doc: Transposes tiles that TMA fetches.
    source: kernels.cu
    inputs:
      x: in float32[rows, cols]
    args:
      map: {tensormap: x, box: [16, 32]}
      y: out float32[cols, rows]
      rows: int32
      cols: int32
    launch:
      grid: [cdiv(cols, 32), cdiv(rows, 16)]
      block: [16, 32]

  patches:
    doc: Gives each pixel's 3 by 5 neighbourhood, zero past the edges. TMA's im2col mode does the indexing.
    source: kernels.cu
    inputs:
      image: in float32[batch, height, width, 32]
    args:
      map:
        tensormap: image
        im2col: {lower: [-1, -2], upper: [-1, -2], channels: 32, pixels: 64}
      y: out float32[batch, height, width, 3, 5, 32]
      batch: int32
      height: int32
      width: int32
    launch:
      grid: [cdiv(batch * height * width, 64), 3, 5]
      block: [32, 8]
