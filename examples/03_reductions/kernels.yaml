name: reductions
archs: [sm_80, sm_90, compute_80]

kernels:
  histogram:
    doc: Counts each value from 0 to bins - 1. No input has the size `bins`, so the caller gives it.
    source: kernels.cu
    args:
      x: in int32[*n]
      counts: out zeroed uint32[bins]
      n: int64
      bins: int32
    launch: {size: n, max_waves: 4}

  total:
    doc: Sums an array, in the same order every time. The last block to finish adds up the blocks' sums.
    source: kernels.cu
    let:
      blocks: max(1, min(cdiv(n, 256), 4 * sm_count))
    args:
      x: in float32[*n]
      partial: scratch float32[blocks]
      finished: scratch zeroed uint32[]
      sum: out float32[]
      n: int64
    launch: {grid: blocks, block: 256}

  normalize:
    doc: Scales an array to length one. The whole grid meets between measuring and scaling, so it must all be resident.
    source: kernels.cu
    args:
      x: inout float32[*n]
      squares: scratch zeroed float32[]
      n: int64
    launch:
      grid: min(cdiv(n, 256), max_active_blocks)
      block: 256
      cooperative: true
