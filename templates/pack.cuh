// Moves several elements in one instruction. Sixteen bytes a thread is what it takes to keep the memory busy.
#pragma once

template <class T, int VEC>
struct alignas(sizeof(T) * VEC) Pack {
  T at[VEC];
};

// What the hardware moves whole.
template <int BYTES>
struct Bits;
template <>
struct Bits<2> {
  using type = unsigned short;
};
template <>
struct Bits<4> {
  using type = unsigned;
};
template <>
struct Bits<8> {
  using type = uint2;
};
template <>
struct Bits<16> {
  using type = uint4;
};

template <class To, class From>
__device__ To bits_as(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// The address must be aligned to the whole pack.
template <int VEC, class T>
__device__ Pack<T, VEC> load(const T* from) {
  const auto bits = *reinterpret_cast<const typename Bits<sizeof(T) * VEC>::type*>(from);
  return reinterpret_cast<const Pack<T, VEC>&>(bits);
}

// The 16 bytes that start `by` elements into an aligned pack. It reads all of the next pack too.
template <class T>
__device__ Pack<T, 16 / sizeof(T)> load_shifted(const T* from, int by) {
  const uint4 low = reinterpret_cast<const uint4*>(from)[0], high = reinterpret_cast<const uint4*>(from)[1];
  const unsigned bytes = by * sizeof(T);
  unsigned words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  Pack<unsigned, 4> shifted;
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = bytes & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = bytes & 4 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 4; ++i) shifted.at[i] = __funnelshift_r(words[i], words[i + 1], bytes * 8);
  return reinterpret_cast<const Pack<T, 16 / sizeof(T)>&>(shifted);
}

template <int VEC, class T>
__device__ void store(T* to, Pack<T, VEC> pack) {
  using Whole = typename Bits<sizeof pack>::type;
  // The compiler can split a plain store into four, which costs a transpose a tenth of its speed.
  if constexpr (VEC > 1) __stwb(reinterpret_cast<Whole*>(to), reinterpret_cast<const Whole&>(pack));
  if constexpr (VEC == 1) *to = pack.at[0];
}

template <int VEC, class T>
__device__ bool is_aligned(const T* address) {
  return reinterpret_cast<unsigned long long>(address) % sizeof(Pack<T, VEC>) == 0;
}

// How many elements past an aligned pack an address is.
template <int VEC, class T>
__device__ unsigned misalignment(const T* address) {
  return unsigned(reinterpret_cast<unsigned long long>(address)) / unsigned(sizeof(T)) % VEC;
}

// Copies a pack from global to shared memory without holding it in registers. It has arrived after finish_copies.
template <int VEC, class T>
__device__ void start_copy(T* to, const T* from) {
#if __CUDA_ARCH__ >= 800
  const unsigned shared = __cvta_generic_to_shared(to);
  if constexpr (sizeof(T) * VEC == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared), "l"(from), "n"(sizeof(T) * VEC) : "memory");
  }
#else
  *reinterpret_cast<Pack<T, VEC>*>(to) = load<VEC>(from);
#endif
}

__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
