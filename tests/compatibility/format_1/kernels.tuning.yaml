# Written by `rtcbuild tune` and read by `rtcbuild build`. Commit it.
# A call takes the first winner whose `up_to` its sizes do not exceed.
version: 1
gpus:
- name: An example GPU
  capability: "9.0"
  results:
  - kernel: scale
    axes: {T: float32, op: add}
    target: sm_90a
    fingerprint: "b00478d00867"
    winners:
    - {choice: {BLOCK: 128}, up_to: {cols: 512}}
    - {choice: {BLOCK: 256}}
