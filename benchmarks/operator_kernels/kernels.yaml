# Kernels so small that the time of a call is the host's.
name: measured
archs: [native]

kernels:
  product: &product
    source: kernels.cu
    entry: product
    args: {x: "in float32[*n]", y: "in float32[*n]", z: "out float32[*n]", n: int32}
    launch: {grid: "cdiv(n, 256)", block: 256}

  trained:
    <<: *product
    backward: {run: product_back, with: {dz: grad(z)}, gives: {x: dx, y: dy}}

  product_back:
    source: kernels.cu
    args:
      x: in float32[*n]
      y: in float32[*n]
      dz: in float32[*n]
      dx: out float32[*n]
      dy: out float32[*n]
      n: int32
    launch: {grid: "cdiv(n, 256)", block: 256}
