# One kernel with planted bugs, and one whose variants take known times. tests/checking/played.py acts both out.
name: planted
archs: [sm_90, compute_75]

x-doubling: &doubling
  source: kernels.cu
  launch: {grid: "cdiv(n, 128)", block: 128}

kernels:
  buggy:
    <<: *doubling
    params:
      BUG:
        faults: 1
        hangs: 2
        none: 0
        one_wrong_element: 3
        skips_odd_tail: 4
        writes_past_end: 5
        writes_before_start: 6
        reads_past_end: 7
        changes_input: 8
        assumes_alignment: 9
        wrong_as_ptx: 10
    args:
      x: in float32[n]
      y: out float32[n]
      n: int32
      bug: int32 := BUG
    test: {reference: "reference.py:double", shapes: [{n: 1024}]}

  paced:
    <<: *doubling
    tune:
      WAY: {slow: 0, wrong_when_odd: 1, for_small: 2, for_large: 3, faults: 4}
    args:
      x: in float32[n]
      y: out float32[n]
      n: int32
      way: int32 := WAY
    test:
      reference: reference.py:double
      shapes: [{n: 1024}]
      tune_shapes: [{n: 100}, {n: 10000}]
