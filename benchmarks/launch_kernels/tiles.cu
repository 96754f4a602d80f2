#include "tma.cuh"

__global__ void copy_tiles(const __grid_constant__ CUtensorMap map, float* z) {
  __shared__ alignas(128) float tile[32 * 32];
  __shared__ Barrier arrived;
  if (threadIdx.x == 0) {
    arrived.init();
    arrived.expect(sizeof tile);
    load_tile(tile, map, blockIdx.x * 32, 0, arrived);
  }
  __syncthreads();
  arrived.wait(0);
  for (int i = threadIdx.x; i < 32 * 32; i += blockDim.x) z[blockIdx.x * 32 * 32 + i] = tile[i];
}
