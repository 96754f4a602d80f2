// Transposes square tiles through shared memory, so that reads and writes both run along rows.
#pragma once
#include "pack.cuh"

constexpr int THREADS = 256;

// A block takes one tile. Blocks go down the input's columns if DOWN, else along its rows.
template <class T, int TILE, int VEC, bool DOWN>
__global__ void __launch_bounds__(THREADS, 4)
    transpose(const T* __restrict__ x, T* y, long long rows, long long cols) {
  constexpr int WIDTH = TILE / VEC, STEP = THREADS / WIDTH;
  // Pack p of row r lies at p ^ (r / VEC), which spreads a column over the banks.
  __shared__ Pack<T, VEC> tile[TILE][WIDTH];

  const unsigned down = (rows + TILE - 1) / TILE, across = (cols + TILE - 1) / TILE;
  const unsigned matrix = blockIdx.x / (down * across), index = blockIdx.x % (down * across);
  const long long top = (long long)(DOWN ? index % down : index / across) * TILE;
  const long long left = (long long)(DOWN ? index / down : index % across) * TILE;
  const int height = min(rows - top, (long long)TILE), width = min(cols - left, (long long)TILE);
  const int p = threadIdx.x % WIDTH, first = threadIdx.x / WIDTH;
  // Past the edge a thread reads the edge again, which costs less than a branch.
  x += (matrix * rows + top) * cols + left + min(p * VEC, width - VEC);
  y += (matrix * cols + left) * rows + top + p * VEC;

#pragma unroll
  for (int i = 0; i < TILE / STEP; ++i) {
    const int r = first + i * STEP;
    tile[r][p ^ (r / VEC)] = load<VEC>(x + min(r, height - 1) * cols);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < TILE / STEP; ++i) {
    const int c = first + i * STEP;
    Pack<T, VEC> column;
#pragma unroll
    for (int k = 0; k < VEC; ++k) column.at[k] = tile[p * VEC + k][(c / VEC) ^ p].at[c % VEC];
    if (c < width && p * VEC < height) store(y + c * rows, column);
  }
}
