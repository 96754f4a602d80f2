// RMS norm and layer norm over each row, and their gradients. Layer norm is the one that is centred.
#pragma once
#include "row.cuh"

struct alignas(8) Moments {
  float mean, scale;

  __device__ float normalized(float x) const { return (x - mean) * scale; }
};

// Two passes, because the mean of the squares less the square of the mean cancels badly.
template <class Row>
__device__ Moments moments_of(const Row& row, bool centred, float eps, long long cols) {
  const float mean = centred ? row.template reduce<Sum>([](Element e) { return e.x; }) / cols : 0;
  const float variance = row.template reduce<Sum>([=](Element e) { return (e.x - mean) * (e.x - mean); }) / cols;
  return {mean, rsqrtf(variance + eps)};
}

template <class T, Form FORM, int HELD>
__global__ void __launch_bounds__(1024, 1)
    rms_norm(const T* x, const T* weight, T* y, float eps, long long rows, long long cols) {
  const Row<T, FORM, HELD> row({x}, rows, cols, weight);
  const float scale = moments_of(row, false, eps, cols).scale;
  row.write(y, [=](Element e) { return e.x * scale * e.weight; });
}

template <class T, Form FORM, int HELD>
__global__ void __launch_bounds__(1024, 1)
    layer_norm(const T* x, const T* weight, const T* bias, T* y, float eps, long long rows, long long cols) {
  const Row<T, FORM, HELD> row({x}, rows, cols, weight, bias);
  const Moments moments = moments_of(row, true, eps, cols);
  row.write(y, [=](Element e) { return moments.normalized(e.x) * e.weight + e.bias; });
}

// The first step of the gradient: dx, and each row's moments for the next step.
template <class T, Form FORM, int HELD>
__global__ void __launch_bounds__(1024, 1) norm_dx(const T* x, const T* weight, const T* dy, T* dx, float* moments,
                                                   float eps, int centred, long long rows, long long cols) {
  const Row<T, FORM, HELD, 2> row({x, dy}, rows, cols, weight);
  // Rounded, and not fused with what follows, so that it cancels exactly against its own mean.
  const auto pulled = [](Element e) { return __fmul_rn(e.dy, e.weight); };
  const float share = 1.0f / cols, mean = centred ? row.template reduce<Sum>([](Element e) { return e.x; }) * share : 0;
  const float3 sums = row.template reduce<Sums>([=](Element e) {
    const float x = e.x - mean, dy = pulled(e);
    return float3{x * x, dy, dy * x};
  });
  const float scale = rsqrtf(sums.x * share + eps), shift = centred ? sums.y * share : 0,
              slope = sums.z * share * scale * scale;
  if (row.is_first_thread()) reinterpret_cast<Moments*>(moments)[team_index()] = {mean, scale};
  row.write(dx, [=](Element e) { return (pulled(e) - shift - slope * (e.x - mean)) * scale; });
}

constexpr int COLUMN_THREADS = 256;

// Adds up the values of the threads that have the same threadIdx.x, into those whose threadIdx.y is 0.
template <int COUNT>
__device__ void sum_down(float (&values)[COUNT]) {
  __shared__ float of_thread[COUNT][COLUMN_THREADS];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (int half = COLUMN_THREADS / 2; half >= blockDim.x; half /= 2) {
    if (thread >= half && thread < 2 * half) {
#pragma unroll
      for (int k = 0; k < COUNT; ++k) of_thread[k][thread] = values[k];
    }
    __syncthreads();
    if (thread < half) {
#pragma unroll
      for (int k = 0; k < COUNT; ++k) values[k] += of_thread[k][thread + half];
    }
  }
}

// The second: each row of blocks sums the weight's and the bias's gradients over its share of the rows, which is every
// gridDim.y-th. Those rows must all be aligned alike. A thread keeps to one aligned pack, though it overhang their
// ends.
template <class T, int VEC>
__global__ void __launch_bounds__(COLUMN_THREADS, 4)
    norm_partial_sums(const T* x, const T* dy, const float* moments, float* partial, long long rows, long long cols) {
  constexpr int AT_ONCE = VEC == 8 ? 3 : VEC == 4 ? 4 : 8;
  // Last rows first, since the step before left those in the cache.
  const long long last = rows - 1 - blockIdx.y, step = gridDim.y * blockDim.y;
  const long long col = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * VEC - (last * cols & (VEC - 1));
  long long first = col < cols ? last - gridDim.y * threadIdx.y : -1;
  float sums[2 * VEC] = {};
  const auto add = [&](Pack<T, VEC> xs, Pack<T, VEC> dys, Moments of_row) {
#pragma unroll
    for (int k = 0; k < VEC; ++k) {
      sums[k] += float(dys.at[k]) * of_row.normalized(float(xs.at[k]));
      sums[VEC + k] += float(dys.at[k]);
    }
  };
  wait_for_earlier_kernels();
  if (VEC > 1 && first >= 0 && first * cols + col + VEC > rows * cols) {  // This pack would overhang the arrays' end.
    Pack<T, VEC> xs, dys;
#pragma unroll
    for (int k = 0; k < VEC; ++k) {
      const long long i = min(first * cols + col + k, rows * cols - 1);
      xs.at[k] = x[i];
      dys.at[k] = dy[i];
    }
    add(xs, dys, reinterpret_cast<const Moments*>(moments)[first]);
    first -= step;
  }
#pragma unroll 1
  for (; first >= 0; first -= AT_ONCE * step) {
    Pack<T, VEC> xs[AT_ONCE], dys[AT_ONCE];
    Moments of_row[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      const long long row = first >= i * step ? first - i * step : first;
      xs[i] = load<VEC>(x + row * cols + col);
      dys[i] = load<VEC>(dy + row * cols + col);
      of_row[i] = reinterpret_cast<const Moments*>(moments)[row];
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      if (first >= i * step) add(xs[i], dys[i], of_row[i]);
    }
  }
  sum_down(sums);
#pragma unroll
  for (int k = 0; k < 2 * VEC; ++k) {
    const long long to = col + k % VEC;
    if (threadIdx.y == 0 && to >= 0 && to < cols) partial[(blockIdx.y * 2 + k / VEC) * cols + to] = sums[k];
  }
}

// The third adds those up. Either output may be null.
template <class T>
__global__ void __launch_bounds__(COLUMN_THREADS, 4)
    norm_total_sums(const float* partial, T* dweight, T* dbias, long long shares, long long cols) {
  const long long col = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  float sums[2] = {};
  wait_for_earlier_kernels();
#pragma unroll 4
  for (int share = threadIdx.y; share < (col < cols ? shares : 0); share += blockDim.y) {
    sums[0] += partial[2 * share * cols + col];
    sums[1] += partial[(2 * share + 1) * cols + col];
  }
  sum_down(sums);
  if (threadIdx.y || col >= cols) return;
  if (dweight) dweight[col] = T(sums[0]);
  if (dbias) dbias[col] = T(sums[1]);
}
