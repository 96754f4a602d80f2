# A device-wide scan: three launches and a workspace behind one name.
name: scan
archs: [sm_80, sm_90, compute_80]

x-pass: &pass
  source: scan.cu
  defines: {TILE: 512}
  dtypes: [int32, int64, float32]
  internal: true

kernels:
  cumsum:
    doc: The running sum of x.
    dtypes: [int32, int64, float32]
    let: {tiles: "cdiv(n, 512)"}
    inputs:
      x: in T[n]
      y: out T[n]
      totals: scratch T[tiles if tiles > 1 else 0]
    steps:
      - {run: tile_totals, if: tiles > 1}
      - {run: scan_totals, if: tiles > 1}
      - {run: scan_tiles, if: tiles > 1}
      - {run: scan_tiles, if: tiles == 1, with: {totals: null}}
    test:
      reference: reference.py:cumsum
      shapes: [{n: 100}, {n: 5000}, {n: 300000}]
      ranges: {x: [0, 9]}

  tile_totals:
    <<: *pass
    entry: tile_totals<{{ T }}>
    args: {x: "in T[n]", totals: "out T[cdiv(n, 512)]", n: int64}
    launch: {grid: "cdiv(n, 512)", block: 512}

  scan_totals:
    <<: *pass
    entry: scan_totals<{{ T }}>
    args: {totals: "inout T[tiles]", tiles: int64}
    launch: {grid: 1, block: 512}

  scan_tiles:
    <<: *pass
    entry: scan_tiles<{{ T }}>
    require: present(totals) or n <= 512
    args: {x: "in T[n]", totals: "in optional T[cdiv(n, 512)]", y: "out T[n]", n: int64}
    launch: {grid: "cdiv(n, 512)", block: 512}
