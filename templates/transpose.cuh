// Transposes tiles through shared memory, so that reads and writes both run along rows. A block takes one tile.
#pragma once
#include "overlap.cuh"
#include "pack.cuh"

constexpr int THREADS = 256, FITTED_BYTES = 16384;

// A block's part of the input. Where matrices are small, it is several whole ones.
struct Tile {
  long long rows, cols;  // Of each matrix.
  long long matrix, top, left;
  int height, width;

  __device__ long long in() const { return (matrix * rows + top) * cols + left; }
  __device__ long long out() const { return (matrix * cols + left) * rows + top; }
};

// For rows that are whole, aligned packs.
template <class T, int SIDE = 256 / sizeof(T), int VEC = 16 / sizeof(T)>
__device__ void transpose_packed(const T* x, T* y, Tile tile, T* staging) {
  constexpr int WIDTH = SIDE / VEC, STEP = THREADS / WIDTH;
  // Pack p of row r lies at p ^ (r / VEC), which spreads a column over the banks.
  const auto packs = reinterpret_cast<Pack<T, VEC>(*)[WIDTH]>(staging);
  const int p = threadIdx.x % WIDTH, first = threadIdx.x / WIDTH;
  x += tile.in() + p * VEC;
  y += tile.out() + p * VEC;
#pragma unroll
  for (int i = 0; i < SIDE / STEP; ++i) {
    const int r = first + i * STEP;
    if (r < tile.height && p * VEC < tile.width) start_copy<VEC>(packs[r][p ^ (r / VEC)].at, x + r * tile.cols);
  }
  finish_copies();
  __syncthreads();
#pragma unroll
  for (int i = 0; i < SIDE / STEP; ++i) {
    const int c = first + i * STEP;
    Pack<T, VEC> column;
#pragma unroll
    for (int k = 0; k < VEC; ++k) column.at[k] = packs[p * VEC + k][(c / VEC) ^ p].at[c % VEC];
    if (c < tile.width && p * VEC < tile.height) store(y + c * tile.rows, column);
  }
}

// For any rows. The aligned packs that cover each row are staged as they lie. Each row of the output starts at its
// first aligned pack, and so ends up to a pack into the next tile, whose first rows are staged too.
template <class T, int SIDE = 256 / sizeof(T), int VEC = 16 / sizeof(T)>
__device__ void transpose_ragged(const T* x, T* y, long long count, Tile tile, T* staging) {
  constexpr int WIDTH = SIDE / VEC + 1, STEP = THREADS / (SIDE / VEC);
  // A pack of padding after every VEC rows spreads a column over the banks.
  const auto line = [&](int r) { return staging + (r * WIDTH + r / VEC) * VEC; };
  const T* corner = x + tile.in();
  const auto shift = [&](int r) { return (misalignment<VEC>(corner) + r * unsigned(tile.cols)) % VEC; };
  const int height = min(tile.rows - tile.top, (long long)SIDE + VEC);
  const bool is_inside = tile.in() >= VEC && tile.in() + (height - 1) * tile.cols + tile.width + VEC <= count;
#pragma unroll 1
  for (int i = threadIdx.x; i < height * WIDTH; i += THREADS) {
    const int r = i / WIDTH, at = i % WIDTH * VEC, c = at - shift(r);
    const T* from = corner + r * tile.cols + c;
    if (c >= tile.width) continue;
    if (is_inside || (from >= x && from + VEC <= x + count)) {
      start_copy<VEC>(line(r) + at, from);
      continue;
    }
#pragma unroll 1
    for (int k = max(-c, 0); k < min(VEC, tile.width - c); ++k) line(r)[at + k] = from[k];
  }
  finish_copies();
  __syncthreads();

  // A thread's columns are a multiple of VEC apart, so their rows of the output are all aligned alike.
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int p = lane % 8 + warp % 2 * 8, first = lane / 8 + warp / 2 * 4;
  y += tile.out() + first * tile.rows;
  const int head = -misalignment<VEC>(y) % VEC, top = head + p * VEC;
  if (top + VEC <= height) {
    const T* from[VEC];
#pragma unroll
    for (int k = 0; k < VEC; ++k) from[k] = line(top + k) + shift(top + k) + first;
#pragma unroll
    for (int c = 0; c < SIDE; c += STEP) {
      Pack<T, VEC> column;
#pragma unroll
      for (int k = 0; k < VEC; ++k) column.at[k] = from[k][c];
      if (first + c < tile.width) store(y + c * tile.rows + top, column);
    }
  }
  // What is left is the two ends of each row of the output: fewer than VEC elements each, which a thread takes one of.
  const int tail = head + (max(height - head, 0) & -VEC), r = p < VEC ? p : tail + p - VEC;
  if (r >= height || (p < VEC ? tile.top || r >= head : tail >= head + SIDE)) return;
#pragma unroll 1
  for (int c = 0; first + c < tile.width; c += STEP) y[c * tile.rows + r] = line(r)[shift(r) + first + c];
}

// Divides numbers of up to 2**15.
struct SmallDivisor {
  unsigned multiplier;

  __device__ SmallDivisor(unsigned by) : multiplier(0x7fffffffu / by + 1) {}
  __device__ friend unsigned operator/(unsigned n, SmallDivisor by) { return __umulhi(2 * n, by.multiplier); }
};

// For matrices that would leave square tiles half empty. The tile has any shape, of up to FITTED_BYTES.
template <class T>
__device__ void transpose_fitted(const T* x, T* y, Tile tile, int matrices, T* staging) {
  constexpr int AT_ONCE = 16;
  const unsigned height = tile.height, width = tile.width, pitch = width | 1, last = matrices * height * width - 1;
  const unsigned rows = tile.rows, cols = tile.cols;
  const SmallDivisor by_height(height), by_width(width);
  x += tile.in();
  y += tile.out();
  // Past the end a thread reads the last element again, which costs less than a branch.
#pragma unroll 1
  for (unsigned first = threadIdx.x; first <= last; first += AT_ONCE * THREADS) {
    T held[AT_ONCE];
    unsigned to[AT_ONCE];
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) {
      const unsigned i = min(first + k * THREADS, last), line = i / by_width;
      held[k] = x[line * (cols - width) + i];
      to[k] = line * (pitch - width) + i;
    }
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) {
      if (first + k * THREADS <= last) staging[to[k]] = held[k];
    }
  }
  __syncthreads();
#pragma unroll 8
  for (unsigned i = threadIdx.x; i <= last; i += THREADS) {
    const unsigned line = i / by_height, r = i - line * height;
    y[line * rows + r] = staging[line / by_width * (height * pitch - width) + r * pitch + line];
  }
}

// The spec chooses the tile. Blocks go down the input's columns if DOWN, else along its rows.
template <class T, bool WIDE, bool DOWN>
__global__ void __launch_bounds__(THREADS, 4)
    transpose(const T* x, T* y, long long batch, long long rows, long long cols, int is_fitted, int matrices,
              int height, int width, unsigned down, unsigned across) {
  constexpr int VEC = 16 / sizeof(T), SIDE = 16 * VEC, SQUARE = WIDE ? SIDE * SIDE : (SIDE + VEC + 1) * (SIDE + VEC);
  constexpr int FITTED = FITTED_BYTES / sizeof(T) * 3 / 2;  // Padding adds most to rows of two.
  __shared__ __align__(16) T staging[SQUARE > FITTED ? SQUARE : FITTED];

  const unsigned index = blockIdx.x % (down * across);
  const long long matrix = (long long)(blockIdx.x / (down * across)) * matrices;
  const long long top = (long long)(DOWN ? index % down : index / across) * height;
  const long long left = (long long)(DOWN ? index / down : index % across) * width;
  const Tile tile = {
      rows, cols, matrix, top, left, int(min(rows - top, (long long)height)), int(min(cols - left, (long long)width))};
  wait_for_earlier_kernels();
  if (is_fitted) {
    transpose_fitted(x, y, tile, min(batch - matrix, (long long)matrices), staging);
  } else if constexpr (WIDE) {
    transpose_packed(x, y, tile, staging);
  } else {
    transpose_ragged(x, y, batch * rows * cols, tile, staging);
  }
}
