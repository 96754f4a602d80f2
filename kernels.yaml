# A small library of kernels that run at the speed of memory. docs/kernels.md describes it.
name: ops
archs: [sm_80, sm_90, sm_100, compute_80]

x-common: &common
  dtypes: [float16, bfloat16, float32]
  budget: {registers: 64, spill_bytes: 0, stack_bytes: 0}

x-elementwise: &elementwise
  <<: *common
  launch: {grid: "cdiv(n, 256 * VEC)", block: 256}

x-elementwise-shapes: &elementwise-shapes
  shapes: [{n: [9, 1000]}, {n: [3, 5, 7, 104]}]

# A team of threads takes each row, with about HELD elements for each thread. Small teams share a block,
# and the smallest has LANES threads.
x-teams: &teams
  wanted: max(cdiv(cols, HELD), LANES)
  team: next_pow2(wanted) if wanted <= 32 else min(32 * cdiv(wanted, 32), 1024)
  teams: max(128 // team, 1)

x-team-launch: &team-launch
  grid: cdiv(rows, teams)
  block: [team, teams]

# WIDE variants move 16 bytes at a time. The other one takes any size and alignment.
x-rows: &rows
  <<: *common
  tune:
    WIDE: [true, false]
    HELD: [32, 16, 8]
  exclude: [{WIDE: false, HELD: 32}, {WIDE: false, HELD: 8}]
  let:
    VEC: 16 // T.size if WIDE else 1
    BYTES: VEC * T.size
    LANES: 8 if WIDE else 32
    <<: *teams
  launch: *team-launch

x-row-shapes: &row-shapes
  shapes: [{rows: 6, cols: 1024}, {rows: 3, cols: 5120}, {rows: 38, cols: 40}, {rows: 2, cols: 40000}]
  tune_shapes:
    - {rows: 262144, cols: 128}
    - {rows: 32768, cols: 1024}
    - {rows: 8192, cols: 4096}
    - {rows: 2048, cols: 16384}

x-reduce-rows: &reduce-rows
  <<: *common
  source: templates/reduce.cuh
  let:
    HELD: 64
    LANES: 8
    <<: *teams
  args:
    x: in T[*rows, cols]
    y: out T[*rows]
    rows: int64
    cols: int64
  launch: *team-launch

x-reduce-all: &reduce-all
  <<: *common
  source: templates/reduce.cuh
  tune:
    BLOCKS_PER_SM: [2, 16]
  let:
    blocks: max(1, min(cdiv(n, 512 * 32), BLOCKS_PER_SM * sm_count))
  args:
    x: in T[*n]
    y: out T[]
    partial: scratch float32[blocks]
    finished: scratch zeroed uint32[1]
    n: int64
  launch: {grid: blocks, block: 512}

kernels:
  unary:
    <<: *elementwise
    doc: A function of each element of any view.
    template: templates/unary.cu.j2
    params:
      op:
        relu: "a < 0 ? 0 : a"
        silu: gated(a, a)
        gelu_tanh: gated(a, a * (1.5957691f + 0.071354816f * a * a))
        exp: expf(a)
    let: {O: T, VEC: 16 // T.size}
    args:
      x: in strided T[*n]
      lx: layout := x
      y: {type: "out T[*n]", alias: x}
      n: int64
    test: {reference: "templates/reference.py:unary", ranges: {x: [-6, 6]}, <<: *elementwise-shapes}

  binary:
    <<: *elementwise
    doc: A function of two views of one shape. To broadcast, expand the smaller one first.
    template: templates/binary.cu.j2
    params:
      op: {add: a + b, sub: a - b, mul: a * b, div: a / b}
    let: {VEC: 16 // T.size}
    args:
      a: in strided T[*n]
      la: layout := a
      b: in strided T[*n]
      lb: layout := b
      y: {type: "out T[*n]", alias: [a, b]}
      n: int64
    test: {reference: "templates/reference.py:binary", ranges: {b: [0.25, 4]}, <<: *elementwise-shapes}

  cast:
    <<: *elementwise
    doc: A contiguous copy of any view, in the dtype O.
    template: templates/unary.cu.j2
    dtypes:
      T: [float16, bfloat16, float32]
      O: [float16, bfloat16, float32]
    let: {op: '"a"', VEC: "16 // max(T.size, O.size)"}
    args:
      x: in strided T[*n]
      lx: layout := x
      y: out O[*n]
      n: int64
    test: {reference: "templates/reference.py:cast", rtol: 0, atol: 0, <<: *elementwise-shapes}

  gated_silu:
    <<: *elementwise
    doc: silu(gate) * up. They can be any views, such as the two halves of one projection.
    template: templates/binary.cu.j2
    let: {op: '"gated(a, a) * b"', VEC: 16 // T.size}
    args:
      gate: in strided T[*n]
      la: layout := gate
      up: in strided T[*n]
      lb: layout := up
      y: {type: "out T[*n]", alias: [gate, up]}
      n: int64
    test: {reference: "templates/reference.py:gated_silu", ranges: {gate: [-6, 6]}, <<: *elementwise-shapes}

  row_sum:
    <<: *reduce-rows
    doc: The sum over the last dimension.
    entry: reduce_rows<Sum, {{ T }}>
    test: {reference: "templates/reference.py:row_sum", <<: *row-shapes}

  row_max:
    <<: *reduce-rows
    doc: The largest element along the last dimension. A NaN wins, and an empty row gives minus infinity.
    entry: reduce_rows<Max, {{ T }}>
    test: {reference: "templates/reference.py:row_max", rtol: 0, atol: 0, <<: *row-shapes}

  sum:
    <<: *reduce-all
    doc: The sum of all elements.
    entry: reduce_all<Sum, {{ T }}>
    test:
      reference: templates/reference.py:array_sum
      ranges: {x: [-0.001, 0.003]}
      shapes: [{n: 1000}, {n: [100, 1000]}]
      tune_shapes: [{n: 16777216}, {n: 134217728}]

  max:
    <<: *reduce-all
    doc: The largest of all elements. A NaN wins, and an empty array gives minus infinity.
    entry: reduce_all<Max, {{ T }}>
    test:
      reference: templates/reference.py:array_max
      rtol: 0
      atol: 0
      shapes: [{n: 1000}, {n: [100, 1000]}]
      tune_shapes: [{n: 16777216}, {n: 134217728}]

  softmax:
    <<: *rows
    doc: Softmax over the last dimension.
    template: templates/softmax.cu.j2
    options: [--ftz=true]  # Halves the cost of an exponential. Results below 1e-38 become 0.
    when: cols % VEC == 0 and aligned(x, BYTES) and aligned(y, BYTES)
    args:
      x: in T[*rows, cols]
      y: {type: "out T[*rows, cols]", alias: x}
      rows: int64
      cols: int64
    test: {reference: "templates/reference.py:softmax", ranges: {x: [96, 104]}, <<: *row-shapes}

  rms_norm:
    <<: *rows
    doc: x / sqrt(mean(x * x) + eps) * weight, over the last dimension.
    template: templates/rms_norm.cu.j2
    when: cols % VEC == 0 and aligned(x, BYTES) and aligned(y, BYTES) and aligned(weight, BYTES)
    args:
      x: in T[*rows, cols]
      weight: in optional T[cols]
      y: {type: "out T[*rows, cols]", alias: x}
      eps: float32 = 1e-6
      rows: int64
      cols: int64
    test: {reference: "templates/reference.py:rms_norm", <<: *row-shapes}

  layer_norm:
    <<: *rows
    doc: (x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last dimension.
    template: templates/layer_norm.cu.j2
    when: cols % VEC == 0 and aligned(x, BYTES) and aligned(y, BYTES) and aligned(weight, BYTES) and aligned(bias, BYTES)
    args:
      x: in T[*rows, cols]
      weight: in optional T[cols]
      bias: in optional T[cols]
      y: {type: "out T[*rows, cols]", alias: x}
      eps: float32 = 1e-5
      rows: int64
      cols: int64
    test: {reference: "templates/reference.py:layer_norm", ranges: {x: [-1, 3]}, <<: *row-shapes}

  transpose:
    <<: *common
    doc: A contiguous copy with the last two dimensions swapped.
    source: templates/transpose.cuh
    entry: transpose<{{ T }}, {{ TILE }}, {{ VEC }}, {{ DOWN }}>
    tune:
      WIDE: [true, false]
      DOWN: [true, false]
    exclude: [{WIDE: false, DOWN: false}]
    let:
      VEC: 16 // T.size if WIDE else 1
      TILE: (256 if WIDE else 128) // T.size
    when: rows % VEC == 0 and cols % VEC == 0 and aligned(x, VEC * T.size) and aligned(y, VEC * T.size)
    args:
      x: in T[*batch, rows, cols]
      y: out T[*batch, cols, rows]
      rows: int64
      cols: int64
    launch:
      grid: batch * cdiv(rows, TILE) * cdiv(cols, TILE)
      block: 256
    test:
      reference: templates/reference.py:transpose
      rtol: 0
      atol: 0
      shapes: [{batch: 2, rows: 136, cols: 72}, {batch: 1, rows: 136, cols: 264}]
      tune_shapes: [{batch: 1, rows: 8192, cols: 4096}]
