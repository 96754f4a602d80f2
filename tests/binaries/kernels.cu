// What the tests of compiled files give to nvcc and hipRTC.
struct Large { char bytes[5000]; };
struct alignas(16) Four { float values[4]; };
__constant__ float table[4];

extern "C" __global__ void __launch_bounds__(256) scale(const float* x, float* y, float factor, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * factor;
}

extern "C" __global__ void mixed(float* y, char c, short s, Four four, double d) {
  __shared__ float staged[64];
  staged[c] = d;
  __syncthreads();
  *y = table[c & 3] + four.values[1] + staged[s];
}

#ifndef __HIP__
extern "C" __global__ void large(Large large, int* y) { *y = large.bytes[*y]; }
#endif

namespace ops {
template <class T> __global__ void fill(T* y, T value, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = value;
}
template __global__ void fill(float*, float, int);
template __global__ void fill(double*, double, int);
}  // namespace ops
