# Written by `rtcbuild tune` and read by `rtcbuild build`. Commit it.
# A call takes the first winner whose `up_to` its sizes do not exceed.
version: 1
gpus:
- name: NVIDIA H200
  capability: "9.0"
  results:
  - kernel: sum
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "e8b7f569603c"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}}
  - kernel: sum
    axes: {T: float16}
    target: sm_90
    fingerprint: "ff2aebd69d06"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}}
  - kernel: sum
    axes: {T: float32}
    target: sm_90
    fingerprint: "1ef2837c72b1"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}}
  - kernel: max
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "5129e88fce61"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}}
  - kernel: max
    axes: {T: float16}
    target: sm_90
    fingerprint: "1a9038968cf1"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}}
  - kernel: max
    axes: {T: float32}
    target: sm_90
    fingerprint: "75fd3ddd854f"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}}
  - kernel: softmax
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "0ab86c1ede46"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, up_to: {rows: 128}, shape: {rows: 32, cols: 262144}}
    - {choice: {WIDE: true, HELD: 32}}
  - kernel: softmax
    axes: {T: float16}
    target: sm_90
    fingerprint: "349444a438c9"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, up_to: {rows: 128}, shape: {rows: 32, cols: 262144}}
    - {choice: {WIDE: true, HELD: 32}}
  - kernel: softmax
    axes: {T: float32}
    target: sm_90
    fingerprint: "7aa144d63269"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, shape: {rows: 32, cols: 262144}}
  - kernel: rms_norm
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "b7208f8f874f"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, up_to: {rows: 128}, shape: {rows: 32, cols: 262144}}
    - {choice: {WIDE: true, HELD: 32}}
  - kernel: rms_norm
    axes: {T: float16}
    target: sm_90
    fingerprint: "c1a4bc9f0d89"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, up_to: {rows: 128}, shape: {rows: 32, cols: 262144}}
    - {choice: {WIDE: true, HELD: 32}}
  - kernel: rms_norm
    axes: {T: float32}
    target: sm_90
    fingerprint: "31dca5b9a655"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, shape: {rows: 32, cols: 262144}}
  - kernel: layer_norm
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "3c20345ed9c9"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, up_to: {rows: 128}, shape: {rows: 32, cols: 262144}}
    - {choice: {WIDE: true, HELD: 32}}
  - kernel: layer_norm
    axes: {T: float16}
    target: sm_90
    fingerprint: "4500cc89b0ab"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, up_to: {rows: 128}, shape: {rows: 32, cols: 262144}}
    - {choice: {WIDE: true, HELD: 32}}
  - kernel: layer_norm
    axes: {T: float32}
    target: sm_90
    fingerprint: "5d9eea9bd84e"
    winners:
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {WIDE: false, HELD: 32}, shape: {rows: 32, cols: 262144}}
  - kernel: transpose
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "e857de4e3965"
    winners:
    - {choice: {WIDE: true, DOWN: true}, shape: {batch: 1, rows: 8192, cols: 4096}}
  - kernel: transpose
    axes: {T: float16}
    target: sm_90
    fingerprint: "58a75372b9b1"
    winners:
    - {choice: {WIDE: true, DOWN: true}, shape: {batch: 1, rows: 8192, cols: 4096}}
  - kernel: transpose
    axes: {T: float32}
    target: sm_90
    fingerprint: "03d7bb78cad1"
    winners:
    - {choice: {WIDE: true, DOWN: true}, shape: {batch: 1, rows: 8192, cols: 4096}}
  - kernel: softmax_backward
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "74b3812bebd9"
    winners:
    - {choice: {FORM: 0}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {FORM: 0}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {FORM: 0}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {FORM: 0}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {FORM: 0}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {FORM: 1}, shape: {rows: 32, cols: 262144}}
  - kernel: softmax_backward
    axes: {T: float16}
    target: sm_90
    fingerprint: "b7a32c3b3f30"
    winners:
    - {choice: {FORM: 0}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {FORM: 0}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {FORM: 0}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {FORM: 0}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {FORM: 0}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {FORM: 1}, shape: {rows: 32, cols: 262144}}
  - kernel: softmax_backward
    axes: {T: float32}
    target: sm_90
    fingerprint: "074e1b2a01fd"
    winners:
    - {choice: {FORM: 0}, up_to: {cols: 45}, shape: {rows: 1048576, cols: 16}}
    - {choice: {FORM: 0}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}}
    - {choice: {FORM: 0}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}}
    - {choice: {FORM: 0}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}}
    - {choice: {FORM: 0}, up_to: {cols: 65536}, shape: {rows: 2048, cols: 16384}}
    - {choice: {FORM: 1}, shape: {rows: 32, cols: 262144}}
