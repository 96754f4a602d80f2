archs: [sm_80, sm_90, compute_75]

kernels:
  twice:
    params: {BUG: {none: 0, past_the_end: 1, before_the_start: 2, leaves_a_gap: 3, reads_too_far: 4}}
    inputs: &call {x: "in float32[n]", y: "out float32[n]", work: "scratch float32[n]"}
    steps:
      - {run: doubling, with: {y: work, bug: BUG}}
      - {run: copying, with: {x: work, bug: BUG}}
    test: &test {reference: "reference.py:double", shapes: [{n: 1000}]}

  tuned:
    tune: {COPIES: [3, 1], BLOCK: [64]}
    inputs: *call
    steps:
      - {run: doubling, with: {y: work}}
      - &copy {run: copying, with: {x: work}}
      - {<<: *copy, if: COPIES > 1}
      - {<<: *copy, if: COPIES > 2}
    test: *test

  doubling: &pass
    source: kernels.cu
    tune: {BLOCK: [128, 64]}
    args: {x: "in float32[n]", y: "out float32[n]", n: int32, bug: int32 = 0}
    launch: {grid: "cdiv(n, BLOCK)", block: BLOCK}

  copying: *pass
