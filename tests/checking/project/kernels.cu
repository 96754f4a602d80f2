// Both kernels should give y = 2 * x. kernels.yaml names the numbers.

__device__ void wait_microseconds(long long count) {
  long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < 1000 * count);
}

__device__ void write_to_nowhere() { *reinterpret_cast<volatile float*>(8) = 0; }

__device__ float of_pair(const float* x, int i) {
  const float2 pair = __ldg(reinterpret_cast<const float2*>(x) + i / 2);
  return i % 2 ? pair.y : pair.x;
}

extern "C" __global__ void buggy(const float* x, float* y, int n, int bug) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float result = 2 * x[i];
  if (bug == 1) write_to_nowhere();
  if (bug == 2 && i == 0 && __CUDA_ARCH__ > 750) wait_microseconds(30000000);
  if (bug == 3 && i == 700) result *= 1.001f;
  if (bug == 4 && i >= n / 2 * 2) return;
  if (bug == 5 && i == 0) y[n] = 0;
  if (bug == 6 && i == 0) y[-1] = 0;
  if (bug == 7) result += 0 * x[i + 1];
  if (bug == 8) const_cast<float*>(x)[i] = result;
  if (bug == 9 && i < n / 2 * 2) result = 2 * of_pair(x, i);
  if (bug == 10 && __CUDA_ARCH__ == 750) result = -result;
  y[i] = result;
}

extern "C" __global__ void paced(const float* x, float* y, int n, int way) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (way == 4) write_to_nowhere();
  if (i == 0) wait_microseconds(way == 0 ? 300 : way == 1 ? 0 : (way == 2) == (n < 1000) ? 100 : 200);
  if (i < n) y[i] = way == 1 && n % 2 ? 0 : 2 * x[i];
}
