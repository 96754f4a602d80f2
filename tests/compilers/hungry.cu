// Kernels with known appetites. `churn` keeps COUNT values alive at once, so it spills where there are fewer registers.
constexpr int COUNT = 48;

__device__ __forceinline__ float churn(float* x, int n) {
  float a[COUNT], sum = 0;
#pragma unroll
  for (int i = 0; i < COUNT; i++) a[i] = x[i * n + threadIdx.x];
#pragma unroll 1
  for (int j = 0; j < n; j++) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) a[i] = a[i] * a[(i + 7) % COUNT] + x[j];
  }
#pragma unroll
  for (int i = 0; i < COUNT; i++) sum += a[i];
  return sum;
}

__device__ __noinline__ float far_away(float* x, int n) { return churn(x, n); }

extern "C" __global__ void plain(float* x) { x[threadIdx.x] *= 2; }
extern "C" __global__ void spills(float* x, int n) { *x = churn(x, n); }
extern "C" __global__ void calls(float* x, int n) { *x = far_away(x, n); }

extern "C" __global__ void __launch_bounds__(256) tiled(float* x) {
  __shared__ float tile[32][33];
  tile[threadIdx.y][threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
