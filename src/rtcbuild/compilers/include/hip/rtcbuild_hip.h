// Included before every source: the parts of CUDA's dialect that mean the same on AMD's GPUs, and that hipRTC lacks.
#pragma once

#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")
#define __grid_constant__

// A wavefront may have 64 lanes, and they run in step, so a mask is ignored. An exchange by XOR pairs the same lanes
// whatever the wavefront's size. The other shuffles do so only if they name a width, so they have no default.
template <class _Tp> __device__ _Tp __shfl_xor_sync(unsigned, _Tp __x, int __bits, int __width = warpSize) {
  return __shfl_xor(__x, __bits, __width);
}
template <class _Tp> __device__ _Tp __shfl_sync(unsigned, _Tp __x, int __lane, int __width) {
  return __shfl(__x, __lane, __width);
}
template <class _Tp> __device__ _Tp __shfl_up_sync(unsigned, _Tp __x, unsigned __by, int __width) {
  return __shfl_up(__x, __by, __width);
}
template <class _Tp> __device__ _Tp __shfl_down_sync(unsigned, _Tp __x, unsigned __by, int __width) {
  return __shfl_down(__x, __by, __width);
}
