# A split-K matrix product. The call decides how many splits there are, and `rtcbuild tune` how many blocks fill the GPU.
name: split_k
archs: [sm_80, sm_90, compute_80]

kernels:
  matmul:
    doc: The product of a and b.
    tune: {BLOCKS_PER_SM: [8, 4, 16]}
    let:
      tiles: max(cdiv(m, 16) * cdiv(n, 16), 1)
      splits: max(min(BLOCKS_PER_SM * sm_count // tiles, k // 256), 1)
    inputs:
      a: in float32[m, k]
      b: in float32[k, n]
      c: out float32[m, n]
      partial: scratch float32[splits if splits > 1 else 0, m, n]
    steps:
      - run: partial_products
        if: splits > 1
      - run: add_rows
        if: splits > 1
        with:
          x: partial[splits, m * n]
          y: c[m * n]
      - run: partial_products
        if: splits == 1
        with:
          partial: c[1, m, n]
    test:
      reference: reference.py:matmul
      shapes: [{m: 32, n: 48, k: 20000}, {m: 300, n: 200, k: 100}]
      ranges: {a: [0, 1], b: [0, 1]}

  partial_products:
    source: matmul.cu
    internal: true
    args:
      a: in float32[m, k]
      b: in float32[k, n]
      partial: out float32[splits, m, n]
      m: int32
      n: int32
      k: int32
      share: int32 := cdiv(k, splits)
    launch:
      grid: ["cdiv(n, 16)", "cdiv(m, 16)", splits]
      block: [16, 16]

  add_rows:
    source: matmul.cu
    internal: true
    args: {x: "in float32[rows, columns]", y: "out float32[columns]", rows: int32, columns: int64}
    launch: {grid: "cdiv(columns, 256)", block: 256}
