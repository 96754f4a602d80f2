#include <rtcbuild/layout.cuh>

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T>
__global__ void add(const T* x, const T* y, T* z, int n) {
  const int i = thread_index();
  if (i < n) z[i] = x[i] + y[i];
}

// Takes about a tenth of a second, so that work on another stream would overtake it.
__global__ void slow_fill(float* x, float value, int n) {
  for (const long long start = clock64(); clock64() - start < 200000000;) {
  }
  if (thread_index() < n) x[thread_index()] = value;
}

template <class T>
__global__ void store(T value, T* y) {
  *y = value;
}

__global__ void increment(long long* counter, long long step) { *counter += step; }

// The count is written only if both words of `tally` start at zero.
__global__ void count_positive(const float* x, int* tally, int* count, int n) {
  const int mine = __syncthreads_count(thread_index() < n && x[thread_index()] > 0);
  if (threadIdx.x != 0) return;
  atomicAdd(&tally[0], mine);
  __threadfence();
  if (atomicAdd(&tally[1], 1) == gridDim.x - 1) *count = atomicAdd(&tally[0], 0);
}

__global__ void reverse(const float* x, float* y, int n) {
  extern __shared__ float copy[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) copy[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = copy[n - 1 - i];
}

__global__ void densify(const float* x, rtcbuild::Layout lx, float* y) {
  if (thread_index() < lx.size) y[thread_index()] = x[lx.offset(thread_index())];
}

// Uses registers, static shared memory and stack, so that there are figures to compare.
template <int Live>
__global__ void hungry(float* x, int index) {
  __shared__ float shared[3000];
  float live[Live], stack[40];
  for (int k = 0; k < 40; ++k) stack[(k + index) % 40] = k * x[k];
#pragma unroll
  for (int k = 0; k < Live; ++k) live[k] = x[k * 1024 + thread_index()];
  shared[threadIdx.x] = stack[index];
  __syncthreads();
#pragma unroll
  for (int k = 0; k < Live; ++k) x[k * 1024 + thread_index()] = live[Live - 1 - k] + shared[index];
}

__global__ void crash() { __trap(); }
