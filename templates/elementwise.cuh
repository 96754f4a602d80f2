// y[i] = f(x[i]...) for any views x and a contiguous y, by packs wherever the views allow it.
#pragma once
#include <rtcbuild/layout.cuh>

#include "pack.cuh"

template <class T>
struct View {
  const T* data;
  const rtcbuild::Layout& layout;

  __device__ const T* at(long long index) const { return data + layout.offset(index); }

  // Whether every VEC-th element starts an aligned run of VEC. So it is for most slices and broadcasts of whole rows.
  template <int VEC>
  __device__ bool has_packs() const {
    if (layout.contiguous) return is_aligned<VEC>(data);
    const int last = layout.rank - 1;
    long long sizes = layout.shape[last];
#pragma unroll 1
    for (int dim = 0; dim < last; ++dim) sizes |= layout.stride[dim];
    return layout.stride[last] == 1 && sizes % VEC == 0 && is_aligned<VEC>(data);
  }

  template <int VEC, int PACKS>
  __device__ Pack<Pack<T, VEC>, PACKS> read(long long first, int step) const {
    Pack<Pack<T, VEC>, PACKS> packs;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) packs.at[p] = load<VEC>(at(first + p * step));
    return packs;
  }
};

// A block takes blockDim.x * VEC * PACKS elements.
template <int VEC, int PACKS, class O, class F, class... T>
__device__ void elementwise(O* y, long long n, F f, View<T>... x) {
  const int step = blockDim.x * VEC;
  const long long start = (long long)blockIdx.x * (step * PACKS), end = start + step * PACKS;
  if (end <= n && is_aligned<VEC>(y) && (x.template has_packs<VEC>() && ...)) {
    const long long first = start + threadIdx.x * VEC;
    // As arguments, the loads are all under way before the first is used.
    [&](auto... in) {
#pragma unroll
      for (int p = 0; p < PACKS; ++p) {
        Pack<O, VEC> out;
#pragma unroll
        for (int k = 0; k < VEC; ++k) out.at[k] = O(f(float(in.at[p].at[k])...));
        store(y + first + p * step, out);
      }
    }(x.template read<VEC, PACKS>(first, step)...);
  } else {
#pragma unroll 1
    for (long long i = start + threadIdx.x; i < min(end, n); i += blockDim.x) y[i] = O(f(float(*x.at(i))...));
  }
}

// x * sigmoid(z). The fast forms err by a few units in float32's last place.
__device__ inline float gated(float x, float z) { return __fdividef(x, 1 + __expf(-z)); }
