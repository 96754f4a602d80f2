#include <rtcbuild/layout.cuh>

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Rescale {
  float gain;
  double offset;
  int limit;
};

__global__ void rescale(const float* x, Rescale p, float* y, int n) {
  const int i = thread_index();
  if (i < n) y[i] = fminf(x[i] * p.gain + p.offset, p.limit);
}

struct Table {
  const float* data;
  int rows, cols;
};

struct Gather {
  const int* ids;
  Table table;
  float missing;  // The spec does not list it, so it is zero.
  float* picked;
};

__global__ void gather(Gather p) {
  const long long id = p.ids[blockIdx.x], cols = p.table.cols;
  const bool known = id >= 0 && id < p.table.rows;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    p.picked[blockIdx.x * cols + col] = known ? p.table.data[id * cols + col] : p.missing;
  }
}

__global__ void densify(const float* x, rtcbuild::Layout lx, float* y) {
  const int i = thread_index();
  if (i < lx.size) y[i] = x[lx.offset(i)];
}

__constant__ float coefficients[4];

__global__ void cubic(const float* x, float* y, int n) {
  const int i = thread_index();
  if (i >= n) return;
  float sum = 0;
  for (float coefficient : coefficients) sum = sum * x[i] + coefficient;
  y[i] = sum;
}

template <class T, class Wide>
__global__ void scale(T alpha, const T* x, T* y, int n) {
  const int i = thread_index();
  if (i < n) y[i] = T(Wide(alpha) * Wide(x[i]));
}
