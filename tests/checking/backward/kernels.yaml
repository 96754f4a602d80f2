archs: [sm_90, compute_75]
x-kernel: &kernel
  source: kernels.cu
  dtypes: [float16, float32]
  params:
    BUG: {none: 0, wrong_sign: 1, missing_term: 2, swapped: 3, one_wrong_element: 4, skips_last: 5}
  launch: {grid: "cdiv(n, 128)", block: 128}

kernels:
  gated:
    <<: *kernel
    entry: gated<{{ T }}>
    args: {x: "in T[*n]", w: "in T[*n]", z: "in T[*n]", y: "out T[*n]", n: int32}
    backward: {run: gated_back, with: {dy: grad(y)}, gives: {x: dx, w: dw}}
    test: {reference: "reference.py:gated", shapes: {n: 1000}}

  gated_back:
    <<: *kernel
    internal: true
    entry: gated_back<{{ T }}>
    args: {x: "in T[*n]", w: "in T[*n]", dy: "in T[*n]", dx: "out T[*n]", dw: "out T[*n]", n: int32, bug: int32 := BUG}
