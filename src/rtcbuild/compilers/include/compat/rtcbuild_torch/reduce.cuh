// Stands in for the sums of <ATen/native/cuda/block_reduce.cuh>, which add in the same order. Thread 0 gets the result.
#pragma once
#include <rtcbuild_torch/warp.cuh>

namespace at::native::cuda_utils {

constexpr int kCUDABlockReduceNumThreads = 512;

template <class T> __device__ T WarpReduceSum(T sum) {
#pragma unroll
  for (int distance = C10_WARP_SIZE / 2; distance; distance /= 2) sum += WARP_SHFL_DOWN(sum, distance);
  return sum;
}

// For a block of whole warps along x. `shared` has room for a value from each.
template <class T> __device__ T BlockReduceSum(T sum, T* shared) {
  const int thread = threadIdx.x, warps = blockDim.x / C10_WARP_SIZE;
  sum = WarpReduceSum(sum);
  __syncthreads();  // An earlier call may still be reading.
  if (thread % C10_WARP_SIZE == 0) shared[thread / C10_WARP_SIZE] = sum;
  __syncthreads();
  sum = thread < warps ? shared[thread] : T(0);
  return thread < C10_WARP_SIZE ? WarpReduceSum(sum) : sum;
}

}  // namespace at::native::cuda_utils
