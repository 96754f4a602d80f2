// Moves several elements in one instruction. Sixteen bytes a thread is what it takes to keep the memory busy.
#pragma once

template <class T, int VEC>
struct alignas(sizeof(T) * VEC) Pack {
  T at[VEC];
};

// What the hardware moves whole.
template <int BYTES> struct Bits;
template <> struct Bits<2> { using type = unsigned short; };
template <> struct Bits<4> { using type = unsigned; };
template <> struct Bits<8> { using type = uint2; };
template <> struct Bits<16> { using type = uint4; };

// The address must be aligned to the whole pack.
template <int VEC, class T>
__device__ Pack<T, VEC> load(const T* from) {
  const auto bits = *reinterpret_cast<const typename Bits<sizeof(T) * VEC>::type*>(from);
  return reinterpret_cast<const Pack<T, VEC>&>(bits);
}

template <int VEC, class T>
__device__ void store(T* to, Pack<T, VEC> pack) {
  using Whole = typename Bits<sizeof pack>::type;
  // The compiler can split a plain store into four, which costs a transpose a tenth of its speed.
  __stwb(reinterpret_cast<Whole*>(to), reinterpret_cast<const Whole&>(pack));
}

template <int VEC, class T>
__device__ bool is_aligned(const T* address) {
  return reinterpret_cast<unsigned long long>(address) % sizeof(Pack<T, VEC>) == 0;
}
