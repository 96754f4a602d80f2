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
};

template <class O, int VEC, class F, class... T>
__device__ Pack<O, VEC> map(F f, Pack<T, VEC>... x) {
  Pack<O, VEC> y;
#pragma unroll
  for (int k = 0; k < VEC; ++k) y.at[k] = O(f(float(x.at[k])...));
  return y;
}

// A block takes blockDim.x * VEC elements.
template <int VEC, class O, class F, class... T>
__device__ void elementwise(O* y, long long n, F f, View<T>... x) {
  const long long start = (long long)blockIdx.x * (blockDim.x * VEC), end = start + blockDim.x * VEC;
  if (end <= n && is_aligned<VEC>(y) && (x.template has_packs<VEC>() && ...)) {
    const long long i = start + threadIdx.x * VEC;
    // All the addresses first, so that the loads are under way together.
    [&](const T*... from) { store(y + i, map<O>(f, load<VEC>(from)...)); }(x.at(i)...);
  } else {
#pragma unroll 1
    for (long long i = start + threadIdx.x; i < min(end, n); i += blockDim.x) y[i] = O(f(float(*x.at(i))...));
  }
}

// x * sigmoid(z). The fast forms err by a few units in float32's last place.
__device__ inline float gated(float x, float z) { return __fdividef(x, 1 + __expf(-z)); }
