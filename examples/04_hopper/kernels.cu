#include <cooperative_groups.h>

#include "tma.cuh"

__device__ void mirror_row(const float* x, float* y) {
  __shared__ float part[256];
  const auto cluster = cooperative_groups::this_cluster();
  const long long i = ((long long)blockIdx.y * gridDim.x + blockIdx.x) * 256 + threadIdx.x;
  part[threadIdx.x] = x[i];
  cluster.sync();
  y[i] = cluster.map_shared_rank(part, cluster.num_blocks() - 1 - cluster.block_rank())[255 - threadIdx.x];
  cluster.sync();  // A block's shared memory must outlast its readers.
}

__global__ void mirror(const float* x, float* y) { mirror_row(x, y); }

__global__ void __cluster_dims__(4, 1, 1) mirror_1024(const float* x, float* y) { mirror_row(x, y); }

__global__ void rotate(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  asm volatile("griddepcontrol.wait;" ::: "memory");  // The launch ahead has finished, and its writes are visible.
  asm volatile("griddepcontrol.launch_dependents;");
  if (i < n) y[(i + 1) % n] = x[i];
}

__global__ void transpose(const __grid_constant__ CUtensorMap map, float* y, int rows, int cols) {
  __shared__ alignas(128) float tile[16][32];
  __shared__ Barrier arrived;
  const int top = blockIdx.y * 16, left = blockIdx.x * 32;
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    arrived.init();
    arrived.expect(sizeof tile);
    load_tile(tile, map, top, left, arrived);
  }
  __syncthreads();
  arrived.wait(0);
  const long long row = top + threadIdx.x, col = left + threadIdx.y;
  if (row < rows && col < cols) y[col * rows + row] = tile[threadIdx.x][threadIdx.y];
}

__global__ void patches(const __grid_constant__ CUtensorMap map, float* y, int batch, int height, int width) {
  __shared__ alignas(128) float tile[64][32];
  __shared__ Barrier arrived;
  const int first = blockIdx.x * 64, dy = blockIdx.y, dx = blockIdx.z;
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    arrived.init();
    arrived.expect(sizeof tile);
    load_pixels(tile, map, first / width / height, first / width % height - 1, first % width - 2, dy, dx, arrived);
  }
  __syncthreads();
  arrived.wait(0);
  for (int k = threadIdx.y; k < 64 && first + k < batch * height * width; k += blockDim.y) {
    y[(((first + k) * 3ll + dy) * 5 + dx) * 32 + threadIdx.x] = tile[k][threadIdx.x];
  }
}
