#include <cooperative_groups.h>

#define FOR_EACH(i, n) for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

// Every thread of a block of 256 gets the sum.
__device__ float block_sum(float value) {
  __shared__ float warps[8];
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
  for (float part : warps) sum += part;
  __syncthreads();
  return sum;
}

__global__ void histogram(const int* x, unsigned* counts, long long n, int bins) {
  FOR_EACH(i, n) {
    if (x[i] >= 0 && x[i] < bins) atomicAdd(&counts[x[i]], 1);
  }
}

__global__ void total(const float* x, volatile float* partial, unsigned* finished, float* sum, long long n) {
  float mine = 0;
  FOR_EACH(i, n) mine += x[i];
  mine = block_sum(mine);

  bool last = false;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = mine;
    __threadfence();
    last = atomicAdd(finished, 1) == gridDim.x - 1;
    __threadfence();
  }
  if (!__syncthreads_or(last)) return;

  mine = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) mine += partial[block];
  mine = block_sum(mine);
  if (threadIdx.x == 0) *sum = mine;
}

__global__ void normalize(float* x, float* squares, long long n) {
  float mine = 0;
  FOR_EACH(i, n) mine += x[i] * x[i];
  mine = block_sum(mine);
  if (threadIdx.x == 0) atomicAdd(squares, mine);

  cooperative_groups::this_grid().sync();
  const float scale = rsqrtf(*squares);
  FOR_EACH(i, n) x[i] *= scale;
}
