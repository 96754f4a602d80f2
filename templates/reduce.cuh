// Sums and maxima, of each row and of a whole array, in float32 and in an order that is the same on every run.
#pragma once
#include "overlap.cuh"
#include "pack.cuh"
#include "team.cuh"

// One thread's share of x[0..n). Only the ends are read singly, so any size and alignment runs at full speed.
template <class Op, class T>
__device__ float fold(const T* x, long long n, long long thread, long long threads) {
  constexpr int VEC = 16 / sizeof(T), PACKS = 4;
  const long long head = min(n, (long long)(-reinterpret_cast<unsigned long long>(x) % 16 / sizeof(T)));
  const long long tail = n - (n - head) % VEC, step = threads * VEC;
  float result = Op::identity();
#pragma unroll 1
  for (long long i = head + thread * VEC; i < tail; i += PACKS * step) {
    Pack<T, VEC> packs[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; ++p) packs[p] = load<VEC>(x + (i + p * step < tail ? i + p * step : i));
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      float part = float(packs[p].at[0]);
#pragma unroll
      for (int k = 1; k < VEC; ++k) part = Op::of(part, float(packs[p].at[k]));
      result = Op::of(result, i + p * step < tail ? part : Op::identity());
    }
  }
  const int ends = head + n - tail, apart = min(threads, 2ll * VEC);
#pragma unroll 1
  for (int first = min(thread, 2ll * VEC); first < ends; first += PACKS * apart) {
    float singles[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      const int i = first + p * apart;
      singles[p] = i < ends ? float(x[i < head ? i : tail + i - head]) : Op::identity();
    }
#pragma unroll
    for (int p = 0; p < PACKS; ++p) result = Op::of(result, singles[p]);
  }
  return result;
}

// A team takes each row. Or else gridDim.y teams share it: each leaves a partial result, and the last to finish
// combines them.
template <class Op, class T>
__global__ void __launch_bounds__(1024, 1)
    reduce_rows(const T* x, T* y, float* partial, unsigned* finished, long long rows, long long cols) {
  const long long row = team_index(), thread = (long long)blockIdx.y * blockDim.x + threadIdx.x;
  wait_for_earlier_kernels();
  float result =
      across_team<Op>(fold<Op>(x + row * cols, row < rows ? cols : 0, thread, (long long)gridDim.y * blockDim.x));
  if (gridDim.y > 1) {
    partial += row * gridDim.y;
    bool last = false;
    if (threadIdx.x == 0) {
      partial[blockIdx.y] = result;
      __threadfence();
      last = atomicAdd(finished + row, 1) == gridDim.y - 1;
      __threadfence();
    }
    if (!__syncthreads_or(last)) return;
    result = Op::identity();
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < gridDim.y; i += blockDim.x) result = Op::of(result, __ldcg(partial + i));
    result = across_team<Op>(result);
  }
  if (row < rows && threadIdx.x == 0) y[row] = T(result);
}
