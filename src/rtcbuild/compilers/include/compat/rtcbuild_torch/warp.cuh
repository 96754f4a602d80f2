// Stands in for <ATen/cuda/DeviceUtils.cuh>: exchanges within a warp.
#pragma once
#include <rtcbuild_torch/core.cuh>

#define RTCB_SHUFFLE(name, intrinsic, Lane)                                                            \
  template <class T> __device__ T name(T value, Lane lane, int width = warpSize, unsigned mask = ~0u) { \
    if constexpr (c10::is_reduced_floating_point_v<T>) {                                               \
      return T(intrinsic(mask, int(value.x), lane, width), T::from_bits());                            \
    } else if constexpr (c10::is_complex<T>::value) {                                                  \
      return T(name(value.real_, lane, width, mask), name(value.imag_, lane, width, mask));            \
    } else {                                                                                           \
      return intrinsic(mask, value, lane, width);                                                      \
    }                                                                                                  \
  }
RTCB_SHUFFLE(WARP_SHFL, __shfl_sync, int)
RTCB_SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync, int)
RTCB_SHUFFLE(WARP_SHFL_UP, __shfl_up_sync, unsigned)
RTCB_SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync, unsigned)
#undef RTCB_SHUFFLE

template <class T> __device__ T doLdg(const T* address) { return __ldg(address); }
#ifndef __HIPCC_RTC__
__device__ inline unsigned ACTIVE_MASK() { return __activemask(); }
__device__ inline unsigned WARP_BALLOT(int vote, unsigned mask = ~0u) { return __ballot_sync(mask, vote); }
__device__ inline void WARP_SYNC(unsigned mask = ~0u) { __syncwarp(mask); }
#endif
