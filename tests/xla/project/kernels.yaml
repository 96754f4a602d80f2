name: xla_tests
archs: [sm_80, sm_90, compute_80]

x-one: &one
  source: kernels.cu
  launch: {grid: 1, block: 1}

kernels:
  scale:
    <<: *one
    entry: scale<{{ T }}>
    dtypes: [float32, float64]
    args:
      x: in T[*rows, cols]
      w: in optional T[cols]
      y: out T[*rows, cols]
      alpha: float32 = 1
      rows: int32
      cols: int32
    require: rows <= 100
    independent: rows
    backward: {run: scale_back, with: {dy: grad(y)}, gives: {x: dx, w: dw}}

  scale_back:
    <<: *one
    entry: scale_back<{{ T }}>
    dtypes: [float32, float64]
    args:
      x: in T[*rows, cols]
      w: in optional T[cols]
      dy: in T[*rows, cols]
      dx: out T[*rows, cols]
      dw: out optional T[cols]
      alpha: float32
      rows: int32
      cols: int32

  running_sum:
    <<: *one
    args: {x: "in float32[*n]", y: "out float32[*n]", n: int32}

  square:
    <<: *one
    args: {x: "in float32[*n]", y: "out float32[*n]", n: int32}
    backward: {run: square_back, with: {dy: grad(y)}, gives: {x: dx}}

  square_back:
    <<: *one
    args: {x: "in float32[*n]", dy: "in float32[*n]", dx: "out float32[*n]", n: int32}
    backward: {run: square_back_back, with: {g: grad(dx)}, gives: {x: gx, dy: gdy}}

  square_back_back:
    <<: *one
    args:
      x: in float32[*n]
      dy: in float32[*n]
      g: in float32[*n]
      gx: out float32[*n]
      gdy: out float32[*n]
      n: int32

  times:  # Its gradient leaves an input out.
    <<: *one
    entry: scale<float>
    args:
      x: in float32[*rows, cols]
      w: in float32[cols]
      y: out float32[*rows, cols]
      alpha: float32 = 1
      rows: int32
      cols: int32
    backward: {run: scale, with: {x: grad(y)}, gives: {x: y}}

  accumulate:
    <<: *one
    args: {total: "inout float32[n]", x: "in float32[n]", before: "out optional float32[n]", n: int32}

  reverse:
    <<: *one
    args: {x: "in float32[n]", held: "scratch float32[n * sm_count]", y: "out float32[n]", n: int32}

  reversed_square:
    inputs: {x: "in float32[n]", y: "out float32[n]", squared: "scratch float32[n]"}
    steps:
      - {run: square, with: {y: squared}}
      - {run: reverse, with: {x: squared}}

  widen:
    <<: *one
    args: {x: "in int32[]", y: "out uint64[]", more: uint64}

  line:
    <<: *one
    args: {y: "out float32[n]", p: struct, n: int32}

  set_first:
    source: kernels.cu
    args: {y: "out float32[...]", value: float32}

  note:
    <<: *one
    args: {x: "in float32[n]"}

  shift:
    <<: *one
    globals: {offset: float32}
    args: {x: "in float32[n]", y: "out float32[n]", n: int32}

  count:
    <<: *one
    entry: count<{{ by }}>
    params:
      by: {ones: 1, twos: 2}
    args: {y: "out int32[n]", n: int32}

  square_of_four:
    <<: *one
    entry: square
    when: n % 4 == 0
    args: {x: "in float32[*n]", y: "out float32[*n]", n: int32}

  either:
    one_of: [square_of_four, running_sum]
