// Stands in for <ATen/cuda/Atomic.cuh>: atomic operations on every type that a tensor can have.
#pragma once
#include <rtcbuild_torch/core.cuh>

namespace at::detail {

// Replaces a value by `change` of it, through the aligned word that holds it. Returns the old value.
template <class T, class Change> __device__ T update(T* address, Change change) {
  using Word = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
  size_t offset = reinterpret_cast<size_t>(address) % sizeof(Word);
  Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(address) - offset);
  Word mask = ~Word(0) >> 8 * (sizeof(Word) - sizeof(T)) << 8 * offset;
  for (Word seen = *word;;) {
    T old = c10::detail::same_bits<T>(Word(seen >> 8 * offset)), fresh = change(old);
    Word bits = 0;
    memcpy(&bits, &fresh, sizeof fresh);
    Word found = atomicCAS(word, seen, (seen & ~mask) | bits << 8 * offset);
    if (found == seen) return old;
    seen = found;
  }
}

}  // namespace at::detail

// The value's type is not deduced, so that it converts.
template <class T> __device__ T gpuAtomicAdd(T* address, std::common_type_t<T> value) {
  if constexpr (c10::is_complex<T>::value) {
    return {gpuAtomicAdd(&address->real_, value.real_), gpuAtomicAdd(&address->imag_, value.imag_)};
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(address), static_cast<unsigned long long>(value));
#if __CUDA_ARCH__ >= 600 || defined(__HIPCC_RTC__)
  } else if constexpr (sizeof(T) >= 4) {
#else
  } else if constexpr (sizeof(T) == 4) {
#endif
    return atomicAdd(address, value);
#if __CUDA_ARCH__ >= 700
  } else if constexpr (std::is_same_v<T, c10::Half>) {
    return atomicAdd(reinterpret_cast<__half*>(address), value.operator __half());
#endif
#if __CUDA_ARCH__ >= 800
  } else if constexpr (std::is_same_v<T, c10::BFloat16>) {
    return atomicAdd(reinterpret_cast<__nv_bfloat16*>(address), value.operator __nv_bfloat16());
#endif
  } else {
    return at::detail::update(address, [=](T old) { return T(old + value); });
  }
}
template <class T> __device__ void gpuAtomicAddNoReturn(T* address, std::common_type_t<T> value) { gpuAtomicAdd(address, value); }
template <class T> __device__ T gpuAtomicMul(T* address, std::common_type_t<T> value) {
  return at::detail::update(address, [=](T old) { return T(old * value); });
}
// A NaN wins, whichever side it is on.
template <class T> __device__ T gpuAtomicMax(T* address, std::common_type_t<T> value) {
  return at::detail::update(address, [=](T old) { return at::_isnan(value) || old < value ? value : old; });
}
template <class T> __device__ T gpuAtomicMin(T* address, std::common_type_t<T> value) {
  return at::detail::update(address, [=](T old) { return at::_isnan(value) || value < old ? value : old; });
}

#define RTCB_ADD(Type) __device__ inline Type atomicAdd(Type* address, Type value) { return gpuAtomicAdd(address, value); }
RTCB_ADD(c10::Half) RTCB_ADD(c10::BFloat16) RTCB_ADD(bool) RTCB_ADD(int8_t) RTCB_ADD(uint8_t) RTCB_ADD(int16_t) RTCB_ADD(int64_t)
#undef RTCB_ADD

namespace at::native {
template <class T, class Index> __device__ void fastAtomicAdd(T* base, Index index, Index, T value, bool) {
  gpuAtomicAdd(base + index, value);
}
}
