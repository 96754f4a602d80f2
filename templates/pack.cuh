// Moves several elements in one instruction. Sixteen bytes a thread is what it takes to keep the memory busy.
#pragma once

template <class T, int VEC>
struct alignas(sizeof(T) * VEC) Pack {
  T at[VEC];
};

// The address must be aligned to the whole pack.
template <int VEC, class T>
__device__ Pack<T, VEC> load(const T* from) {
  return *reinterpret_cast<const Pack<T, VEC>*>(from);
}

template <int VEC, class T>
__device__ void store(T* to, Pack<T, VEC> pack) {
  *reinterpret_cast<Pack<T, VEC>*>(to) = pack;
}

template <int VEC, class T>
__device__ bool is_aligned(const T* address) {
  return reinterpret_cast<unsigned long long>(address) % sizeof(Pack<T, VEC>) == 0;
}
