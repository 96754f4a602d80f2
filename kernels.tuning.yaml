# Written by `rtcbuild tune` and read by `rtcbuild build`. Commit it.
# A call takes the first winner whose `up_to` its sizes do not exceed.
version: 1
gpus:
- name: NVIDIA H100 80GB HBM3
  capability: "9.0"
  results:
  - kernel: sum
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "29bc2be8e8ff"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}, microseconds: 22.2}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}, microseconds: 102.9}
  - kernel: sum
    axes: {T: float16}
    target: sm_90
    fingerprint: "6b8f6e2ee1fe"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}, microseconds: 22.3}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}, microseconds: 102.8}
  - kernel: sum
    axes: {T: float32}
    target: sm_90
    fingerprint: "057aaa0629fd"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}, microseconds: 36.7}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}, microseconds: 188.8}
  - kernel: max
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "d31ea048f048"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}, microseconds: 22.5}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}, microseconds: 102.8}
  - kernel: max
    axes: {T: float16}
    target: sm_90
    fingerprint: "9bd79a0f44f5"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}, microseconds: 22.3}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}, microseconds: 102.7}
  - kernel: max
    axes: {T: float32}
    target: sm_90
    fingerprint: "22334e569304"
    winners:
    - {choice: {BLOCKS_PER_SM: 2}, up_to: {n: 47453132}, shape: {n: 16777216}, microseconds: 36.7}
    - {choice: {BLOCKS_PER_SM: 2}, shape: {n: 134217728}, microseconds: 188.6}
  - kernel: softmax
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "60719f8ccc8f"
    winners:
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 49.5}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 50.1}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 50.5}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 51.0}
  - kernel: softmax
    axes: {T: float16}
    target: sm_90
    fingerprint: "4c5a0ded4199"
    winners:
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 49.7}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 49.9}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 49.8}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 50.7}
  - kernel: softmax
    axes: {T: float32}
    target: sm_90
    fingerprint: "fdced66be060"
    winners:
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 94.6}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 93.8}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 93.7}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 96.0}
  - kernel: rms_norm
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "cefb1059fd44"
    winners:
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 49.7}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 49.6}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 49.9}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 51.6}
  - kernel: rms_norm
    axes: {T: float16}
    target: sm_90
    fingerprint: "94c18ca873d9"
    winners:
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 49.8}
    - {choice: {WIDE: true, HELD: 8}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 49.1}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 50.6}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 51.2}
  - kernel: rms_norm
    axes: {T: float32}
    target: sm_90
    fingerprint: "d397df66ee1b"
    winners:
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 94.8}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 94.6}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 95.1}
    - {choice: {WIDE: true, HELD: 16}, shape: {rows: 2048, cols: 16384}, microseconds: 96.5}
  - kernel: layer_norm
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "2cba4193c085"
    winners:
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 51.2}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 51.5}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 52.3}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 53.1}
  - kernel: layer_norm
    axes: {T: float16}
    target: sm_90
    fingerprint: "114f0c63b9ad"
    winners:
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 50.5}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 50.4}
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 51.1}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 53.6}
  - kernel: layer_norm
    axes: {T: float32}
    target: sm_90
    fingerprint: "d4daf5f7e6f4"
    winners:
    - {choice: {WIDE: true, HELD: 32}, up_to: {cols: 362}, shape: {rows: 262144, cols: 128}, microseconds: 95.5}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 2048}, shape: {rows: 32768, cols: 1024}, microseconds: 94.9}
    - {choice: {WIDE: true, HELD: 16}, up_to: {cols: 8192}, shape: {rows: 8192, cols: 4096}, microseconds: 94.8}
    - {choice: {WIDE: true, HELD: 32}, shape: {rows: 2048, cols: 16384}, microseconds: 99.2}
  - kernel: transpose
    axes: {T: bfloat16}
    target: sm_90
    fingerprint: "dc83073fafdc"
    winners:
    - {choice: {WIDE: true, DOWN: true}, shape: {batch: 1, rows: 8192, cols: 4096}, microseconds: 50.1}
  - kernel: transpose
    axes: {T: float16}
    target: sm_90
    fingerprint: "4c49abdf3b7c"
    winners:
    - {choice: {WIDE: true, DOWN: true}, shape: {batch: 1, rows: 8192, cols: 4096}, microseconds: 50.3}
  - kernel: transpose
    axes: {T: float32}
    target: sm_90
    fingerprint: "fe45c42538e1"
    winners:
    - {choice: {WIDE: true, DOWN: true}, shape: {batch: 1, rows: 8192, cols: 4096}, microseconds: 95.9}
