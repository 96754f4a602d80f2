# A small library of kernels that run at the speed of memory. docs/kernels.md describes it.
name: ops
archs: [sm_80, sm_90, sm_100, compute_80]

x-common: &common
  dtypes: [float16, bfloat16, float32]
  budget: {registers: 64, spill_bytes: 0, stack_bytes: 0}

# The largest kernels sit at the limit of 64 registers, and some compilers spill a few words of them.
x-tight: &tight {registers: 64, spill_bytes: 128, stack_bytes: 128}

# One variant takes contiguous, aligned arrays, and the other any views. Only that kernel sees how many tiles the views
# make, so its grid is a guess, with some room for those at the edges.
x-elementwise-lets: &elementwise-lets
  VEC: 16 // T.size
  tile_cols: min(max(next_pow2(n * T.size // (256 * 4 * sm_count)), 32), 128)
  for_views: cdiv(n * T.size, 240 * tile_cols)

x-elementwise: &elementwise
  <<: *common
  source: templates/functions.cuh
  budget: *tight
  independent: n
  tune:
    VIEWS: [false, true]
  launch: {grid: "for_views if VIEWS else cdiv(n, 256 * VEC)", block: 256, pdl: true}

x-elementwise-shapes: &elementwise-shapes
  shapes: [{n: [9, 1000]}, {n: [3, 5, 7, 104]}, {n: [136, 200]}, {n: [2, 77, 131]}, {n: [3, 2100]}]

# A team of threads takes each row, with about HELD elements for each thread and at least `least` threads. Small teams
# share a block, and a large one can be several `parts`.
x-teams: &teams
  wanted: max(cdiv(cols, HELD), least, 1)
  team: next_pow2(wanted) if wanted <= 32 else min(32 * cdiv(wanted, 32 * parts), 1024)
  teams: max(THREADS // team, 1)

x-team-launch: &team-launch
  grid: ["cdiv(rows, teams)", parts]
  block: [team, teams]
  pdl: true

# templates/row.cuh describes the forms.
x-row-lets: &row-lets
  <<: *teams
  VEC: 16 // T.size
  BYTES: T.size if FORM == 3 else 16
  THREADS: 256 if FORM == 2 else 128
  fits: cols % VEC == 0 if FORM == 0 else cols > 256 if FORM == 1 else cols <= 256 if FORM == 2 else true
  least: min(cdiv(cols, VEC), 8) if FORM == 0 else 16 if FORM == 1 else 1 if FORM == 2 else min(cols, 32)
  parts: min(cdiv(wanted, 512), 8) if FORM == 1 and cc >= 90 and wanted > 1024 else 1
  split: 1 if parts > 1 else 0  # Even clusters of one block are slow to start, so a row that fits a block has none.

# In WIDE variants every row is whole packs of 16 bytes. Each of the others has a form of its own.
x-rows: &rows
  <<: *common
  budget: *tight
  independent: rows
  tune:
    WIDE: [true, false]
    HELD: [32, 8, 16]
  let:
    <<: *row-lets
    FORM: 0 if WIDE else 1 if HELD == 32 else 2 if HELD == 8 else 3
  launch: &row-launch {<<: *team-launch, cluster: [split, split * parts, split]}

# A thread holds two rows for a gradient.
x-row-gradients: &row-gradients
  <<: *common
  internal: true
  budget: *tight
  tune:
    FORM: [0, 1, 2, 3]
  let:
    <<: *row-lets
    HELD: 8 if FORM == 2 else 4 if FORM == 3 else 12 if FORM == 1 and T.size == 4 else 16
    parts: min(cdiv(wanted, 512), 8) if FORM == 1 and cc >= 90 and wanted > 1536 else 1
  launch: *row-launch

x-row-shapes: &row-shapes
  shapes: &row-test-shapes
    - {rows: 6, cols: 1024}
    - {rows: 3, cols: 5120}
    - {rows: 38, cols: 40}
    - {rows: 300, cols: 8}
    - {rows: 200, cols: 328}
    - {rows: 2, cols: 40000}
    - {rows: 1, cols: 280000}
  tune_shapes:
    - {rows: 1048576, cols: 16}
    - {rows: 262144, cols: 128}
    - {rows: 32768, cols: 1024}
    - {rows: 8192, cols: 4096}
    - {rows: 2048, cols: 16384}
    - {rows: 32, cols: 262144}

# Where rows are long and too few to fill the GPU, several teams share each, and meet in scratch.
x-reduce-lets: &reduce-lets
  <<: *teams
  THREADS: 128
  HELD: 64 if rows * cols > 2**22 else 64 // T.size
  least: min(cdiv(cols * T.size, 32), 8)
  parts: max(min(cdiv(cols, 512 * 32), BLOCKS_PER_SM * sm_count // max(rows, 1)), 1) if cols * T.size > 2**18 else 1
  team: 512 if parts > 1 else next_pow2(wanted) if wanted <= 32 else min(32 * cdiv(wanted, 32), 1024)

x-reduce: &reduce
  <<: *common
  source: templates/reduce.cuh
  launch: *team-launch

x-reduce-rows: &reduce-rows
  <<: *reduce
  independent: rows
  let: {BLOCKS_PER_SM: 2, <<: *reduce-lets}
  args:
    x: in T[*rows, cols]
    y: out T[*rows]
    partial: scratch float32[rows * parts if parts > 1 else 0]
    finished: scratch zeroed uint32[rows if parts > 1 else 0]
    rows: int64
    cols: int64

x-reduce-all: &reduce-all
  <<: *reduce
  tune:
    BLOCKS_PER_SM: [2, 16]
  let: {<<: *reduce-lets, rows: 1, cols: n}
  args:
    x: in T[*n]
    y: out T[]
    partial: scratch float32[parts if parts > 1 else 0]
    finished: scratch zeroed uint32[1 if parts > 1 else 0]
    row_count: int64 := 1
    n: int64

kernels:
  unary:
    <<: *elementwise
    doc: A function of each element of any view.
    params:
      op: {relu: 1, silu: 2, gelu_tanh: 3, exp: 4}
    entry: &unary >-
      {% if VIEWS %}unary_of_view<{{ T }}, {{ O }}, {{ 'Unary' if O == T else 'Cast' }}>
      {%- else %}unary<{{ T }}, {{ O }}, {{ op }}>{% endif %}
    let: {<<: *elementwise-lets, O: T}
    when: &one-view VIEWS != (contiguous(x) and aligned(x, 16) and aligned(y, 16))
    args:
      x: in strided T[*n]
      lx: layout := x
      y: {type: "out T[*n]", alias: x}
      function: int32 := op
      tile_width: int32 := tile_cols
      n: int64
    test: {reference: "templates/reference.py:unary", ranges: {x: [-6, 6]}, <<: *elementwise-shapes}

  binary:
    <<: *elementwise
    doc: A function of two views of one shape. To broadcast, expand the smaller one first.
    params:
      op: {add: 0, sub: 1, mul: 2, div: 3}
    entry: &binary "{% if VIEWS %}binary_of_views<{{ T }}>{% else %}binary<{{ T }}, {{ op }}>{% endif %}"
    let: *elementwise-lets
    when: VIEWS != (contiguous(a) and contiguous(b) and aligned(a, 16) and aligned(b, 16) and aligned(y, 16))
    args:
      a: in strided T[*n]
      la: layout := a
      b: in strided T[*n]
      lb: layout := b
      y: {type: "out T[*n]", alias: [a, b]}
      function: int32 := op
      tile_width: int32 := tile_cols
      n: int64
    test: {reference: "templates/reference.py:binary", ranges: {b: [0.25, 4]}, <<: *elementwise-shapes}

  cast:
    <<: *elementwise
    doc: A contiguous copy of any view, in the dtype O.
    dtypes:
      T: [float16, bfloat16, float32]
      O: [float16, bfloat16, float32]
    let: {<<: *elementwise-lets, op: 0, VEC: "16 // max(T.size, O.size)"}
    entry: *unary
    when: *one-view
    args:
      x: in strided T[*n]
      lx: layout := x
      y: out O[*n]
      function: int32 := op
      tile_width: int32 := tile_cols
      n: int64
    test: {reference: "templates/reference.py:cast", rtol: 0, atol: 0, <<: *elementwise-shapes}

  gated_silu:
    <<: *elementwise
    doc: silu(gate) * up. They can be any views, such as the two halves of one projection.
    let: {<<: *elementwise-lets, op: 4}
    entry: *binary
    when: VIEWS != (contiguous(gate) and contiguous(up) and aligned(gate, 16) and aligned(up, 16) and aligned(y, 16))
    args:
      gate: in strided T[*n]
      la: layout := gate
      up: in strided T[*n]
      lb: layout := up
      y: {type: "out T[*n]", alias: [gate, up]}
      function: int32 := op
      tile_width: int32 := tile_cols
      n: int64
    test: {reference: "templates/reference.py:gated_silu", ranges: {gate: [-6, 6]}, <<: *elementwise-shapes}
    backward: {run: gated_silu_backward, with: {dy: grad(y)}, gives: {gate: dgate, up: dup}}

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
    entry: reduce_rows<Sum, {{ T }}>
    test:
      reference: templates/reference.py:array_sum
      ranges: {x: [-0.001, 0.003]}
      shapes: [{n: 1000}, {n: [100, 1000]}, {n: 1200000}]
      tune_shapes: [{n: 16777216}, {n: 134217728}]

  max:
    <<: *reduce-all
    doc: The largest of all elements. A NaN wins, and an empty array gives minus infinity.
    entry: reduce_rows<Max, {{ T }}>
    test:
      reference: templates/reference.py:array_max
      rtol: 0
      atol: 0
      shapes: [{n: 1000}, {n: [100, 1000]}, {n: 1200000}]
      tune_shapes: [{n: 16777216}, {n: 134217728}]

  softmax:
    <<: *rows
    doc: Softmax over the last dimension.
    source: templates/softmax.cuh
    entry: softmax<{{ T }}, Form({{ FORM }}), {{ HELD }}>
    options: [--ftz=true]  # Halves the cost of an exponential. Results below 1e-38 become 0.
    when: fits and aligned(x, BYTES) and aligned(y, BYTES)
    args:
      x: in T[*rows, cols]
      y: {type: "out T[*rows, cols]", alias: x}
      rows: int64
      cols: int64
    test: {reference: "templates/reference.py:softmax", ranges: {x: [96, 104]}, <<: *row-shapes}
    backward: {run: softmax_backward, with: {dy: grad(y)}, gives: {x: dx}}

  rms_norm:
    <<: *rows
    doc: x / sqrt(mean(x * x) + eps) * weight, over the last dimension.
    source: templates/norm.cuh
    entry: rms_norm<{{ T }}, Form({{ FORM }}), {{ HELD }}>
    when: fits and aligned(x, BYTES) and aligned(y, BYTES) and aligned(weight, BYTES)
    args:
      x: in T[*rows, cols]
      weight: in optional T[cols]
      y: {type: "out T[*rows, cols]", alias: x}
      eps: float32 = 1e-6
      rows: int64
      cols: int64
    test: {reference: "templates/reference.py:rms_norm", <<: *row-shapes}
    backward: {run: norm_backward, with: {dy: grad(y), centred: 0}, gives: {x: dx, weight: dweight}}

  layer_norm:
    <<: *rows
    doc: (x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last dimension.
    source: templates/norm.cuh
    entry: layer_norm<{{ T }}, Form({{ FORM }}), {{ HELD }}>
    when: fits and aligned(x, BYTES) and aligned(y, BYTES) and aligned(weight, BYTES) and aligned(bias, BYTES)
    args:
      x: in T[*rows, cols]
      weight: in optional T[cols]
      bias: in optional T[cols]
      y: {type: "out T[*rows, cols]", alias: x}
      eps: float32 = 1e-5
      rows: int64
      cols: int64
    test: {reference: "templates/reference.py:layer_norm", ranges: {x: [-1, 3]}, <<: *row-shapes}
    backward: {run: norm_backward, with: {dy: grad(y), centred: 1}, gives: {x: dx, weight: dweight, bias: dbias}}

  transpose:
    <<: *common
    doc: A contiguous copy with the last two dimensions swapped.
    source: templates/transpose.cuh
    independent: batch
    entry: transpose<{{ T }}, {{ WIDE }}, {{ DOWN }}>
    tune:
      WIDE: [true, false]
      DOWN: [true, false]
    exclude: [{WIDE: false, DOWN: false}]
    let:
      VEC: 16 // T.size
      SIDE: 16 * VEC
      # Where square tiles would be mostly empty, a tile is any 16 KB: several matrices, or a band of one.
      fitted: rows * cols * 4 < cdiv(rows, SIDE) * cdiv(cols, SIDE) * SIDE * SIDE and rows * cols < 2**32
      room: 16384 // T.size if batch * rows * cols > 2**22 else 4096
      widest: max(64, room // max(rows, 1))
      tile_cols: max(cdiv(cols, max(cdiv(cols, widest), 1)), 1) if fitted else SIDE
      tile_rows: max(min(rows, room // tile_cols), 1) if fitted else SIDE
      tile_batch: max(room // max(rows * cols, 1), 1) if fitted else 1
    when: not WIDE or rows % VEC == 0 and cols % VEC == 0 and aligned(x, 16) and aligned(y, 16)
    args:
      x: in T[*batch, rows, cols]
      y: out T[*batch, cols, rows]
      batch: int64
      rows: int64
      cols: int64
      is_fitted: int32 := 1 if fitted else 0
      matrices: int32 := tile_batch
      height: int32 := tile_rows
      width: int32 := tile_cols
      down: uint32 := cdiv(rows, tile_rows)
      across: uint32 := cdiv(cols, tile_cols)
    launch:
      grid: cdiv(batch, matrices) * down * across
      block: 256
      pdl: true
    test:
      reference: templates/reference.py:transpose
      rtol: 0
      atol: 0
      shapes:
        - {batch: 2, rows: 248, cols: 120}
        - {batch: 1, rows: 388, cols: 264}
        - {batch: 100, rows: 8, cols: 24}
        - {batch: 2, rows: 3000, cols: 2}
        - {batch: 2, rows: 16, cols: 1000}
      tune_shapes: [{batch: 1, rows: 8192, cols: 4096}]

  gated_silu_backward:
    <<: *elementwise
    internal: true
    entry: gated_silu_backward<{{ T }}, {{ VIEWS }}>
    let: *elementwise-lets
    when: >-
      VIEWS != (contiguous(gate) and contiguous(up) and aligned(gate, 16) and aligned(up, 16)
      and aligned(dy, 16) and aligned(dgate, 16) and aligned(dup, 16))
    args:
      gate: in strided T[*n]
      la: layout := gate
      up: in strided T[*n]
      lb: layout := up
      dy: in T[*n]
      ly: layout := dy
      dgate: out T[*n]
      dup: out T[*n]
      n: int64
    test: {reference: "templates/reference.py:gated_silu_backward", ranges: {gate: [-6, 6]}, <<: *elementwise-shapes}

  softmax_backward:
    <<: *row-gradients
    source: templates/softmax.cuh
    entry: softmax_backward<{{ T }}, Form({{ FORM }}), {{ HELD }}>
    when: fits and aligned(y, BYTES) and aligned(dy, BYTES) and aligned(dx, BYTES)
    args:
      y: in T[*rows, cols]
      dy: in T[*rows, cols]
      dx: out T[*rows, cols]
      rows: int64
      cols: int64
    test: {reference: "templates/reference.py:softmax_backward", ranges: {y: [0, 0.01]}, <<: *row-shapes}

  norm_backward:
    internal: true
    doc: The gradients of either norm. Sums over the rows take two steps, so that their order is always the same.
    dtypes: [float16, bfloat16, float32]
    let:
      sums: present(dweight) or present(dbias)
      # Enough blocks to fill the GPU, while each thread still has a few rows.
      wanted: max(min(cdiv(rows * min(cols * T.size, 256), 16384), 4 * sm_count // max(cdiv(cols * T.size, 256), 1)), 1)
      # Every eighth row is aligned alike.
      shares: 8 * cdiv(wanted, 8) if cols * T.size % 16 and rows >= 128 else wanted
    inputs:
      x: in T[*rows, cols]
      weight: in optional T[cols]
      dy: in T[*rows, cols]
      eps: float32
      centred: int32
      dx: out T[*rows, cols]
      dweight: out optional T[cols]
      dbias: out optional T[cols]
      moments: scratch float32[rows, 2]
      partial: scratch float32[shares, 2, cols]
    steps:
      - norm_dx
      - {run: norm_partial_sums, if: sums}
      - {run: norm_total_sums, if: sums}
    test:
      reference: templates/reference.py:norm_backward
      ranges: {x: [-1, 3], eps: [0.1, 1], centred: [0, 1]}
      shapes: *row-test-shapes

  norm_dx:
    <<: *row-gradients
    source: templates/norm.cuh
    entry: norm_dx<{{ T }}, Form({{ FORM }}), {{ HELD }}>
    when: fits and aligned(x, BYTES) and aligned(weight, BYTES) and aligned(dy, BYTES) and aligned(dx, BYTES)
    args:
      x: in T[*rows, cols]
      weight: in optional T[cols]
      dy: in T[*rows, cols]
      dx: out T[*rows, cols]
      moments: {type: "out float32[rows, 2]", align: 8}
      eps: float32
      centred: int32
      rows: int64
      cols: int64

  norm_partial_sums:
    <<: *common
    internal: true
    budget: *tight
    source: templates/norm.cuh
    entry: norm_partial_sums<{{ T }}, {{ VEC }}>
    tune:
      WIDE: [true, false]
    let:
      VEC: 16 // T.size if WIDE else 1
      packs: cdiv(cols + (VEC - 1 if cols % VEC else 0), VEC)
      lanes: min(next_pow2(packs), 16 if WIDE else 64)
    when: shares * cols % VEC == 0 and aligned(x, VEC * T.size) and aligned(dy, VEC * T.size)
    args:
      x: in T[*rows, cols]
      dy: in T[*rows, cols]
      moments: {type: "in float32[rows, 2]", align: 8}
      partial: out float32[shares, 2, cols]
      rows: int64
      cols: int64
    launch: {grid: ["cdiv(packs, lanes)", shares], block: [lanes, 256 // lanes], pdl: true}

  norm_total_sums:
    <<: *common
    internal: true
    source: templates/norm.cuh
    entry: norm_total_sums<{{ T }}>
    let: {lanes: "max(256 // next_pow2(cdiv(shares, 4)), 8)"}
    args:
      partial: in float32[shares, 2, cols]
      dweight: out optional T[cols]
      dbias: out optional T[cols]
      shares: int64
      cols: int64
    launch: {grid: "cdiv(cols, lanes)", block: [lanes, 256 // lanes], pdl: true}
