name: differentiable
archs: [compute_75]

x-kernel: &kernel {source: kernels.cu, launch: {size: n}}

kernels:
  cube:
    <<: *kernel
    args: {x: "in float64[*n]", y: "out float64[*n]", n: int32}
    backward: {run: cube_back, with: {dy: grad(y)}, gives: {x: dx}}

  cube_back:
    <<: *kernel
    internal: true
    args: {x: "in float64[*n]", dy: "in float64[*n]", dx: "out float64[*n]", n: int32}
    backward: {run: cube_back_back, with: {ddx: grad(dx)}, gives: {x: for_x, dy: for_dy}}

  cube_back_back:
    <<: *kernel
    internal: true
    args:
      x: in float64[*n]
      dy: in float64[*n]
      ddx: in float64[*n]
      for_x: out float64[*n]
      for_dy: out float64[*n]
      n: int32

  ninth:
    inputs: {x: "in float64[*n]", y: "out float64[*n]", third: "scratch float64[*n]"}
    steps: [{run: cube, with: {y: third}}, {run: cube, with: {x: third}}]
    backward: {run: ninth_back, with: {dy: grad(y)}, gives: {x: dx}}

  ninth_back:
    internal: true
    inputs:
      x: in float64[*n]
      dy: in float64[*n]
      dx: out float64[*n]
      third: scratch float64[*n]
      dthird: scratch float64[*n]
    steps:
      - {run: cube, with: {y: third}}
      - {run: cube_back, with: {x: third, dx: dthird}}
      - {run: cube_back, with: {dy: dthird}}

  # It is right for any x without gaps, since y has the same order.
  in_order:
    <<: *kernel
    entry: cube
    args:
      x: in strided float64[rows, cols]
      y: {type: "out strided float64[rows, cols]", like: x}
      n: int32 := rows * cols

  blend:
    <<: *kernel
    params: {sign: {plus: 1, minus: -1}}
    defaults: {sign: plus}
    args:
      x: in float64[*n]
      weight: in float64[*n]
      bias: in optional float64[*n]
      y: out float64[*n]
      positive: out optional float64[*n]
      by: float64 = 2
      factor: int32 := sign
      n: int32
    backward: {run: blend_back, with: {dy: grad(y), factor: sign}, gives: {x: dx, bias: dbias}}

  blend_back:
    <<: *kernel
    internal: true
    args:
      weight: in float64[*n]
      dy: in float64[*n]
      dx: out float64[*n]
      dbias: out optional float64[*n]
      by: float64
      factor: int32
      n: int32
