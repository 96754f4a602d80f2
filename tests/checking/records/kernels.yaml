# Elements that are not plain numbers. tests/checking/test_elements.py acts these kernels out, and tests/gpu runs them.
name: records
archs: [sm_90]

kernels:
  advance:
    source: kernels.cu
    params:
      BUG: {none: 0, wrong_field: 1, unwritten_field: 2}
    args:
      bodies: in struct[n]
      moved: out struct[n]
      n: int32
      bug: int32 := BUG
    launch: {size: n}
    test: {reference: "reference.py:advance", shapes: [{n: 40}], ranges: {bodies.mass: [5, 6]}}

  swap_and_scale:
    source: kernels.cu
    args:
      x: in float4_e2m1fn_x2[n]
      scales: in float8_e8m0fnu[n]
      swapped: out float4_e2m1fn_x2[n]
      y: out float32[n]
      n: int32
    launch: {size: n}
    test: {reference: "reference.py:swap_and_scale", shapes: [{n: 40}]}
