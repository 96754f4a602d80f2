// The first pass doubles x into scratch and the second copies that out. `bug` plants a mistake in the first.
extern "C" __global__ void doubling(const float* x, float* y, int n, int bug) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n - (bug == 3)) y[i] = 2 * x[i];
  if (i == 0 && bug == 1) y[n] = 0;
  if (i == 0 && bug == 2) y[-1] = 0;
}

extern "C" __global__ void copying(const float* x, float* y, int n, int bug) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] + (bug == 4 ? 0 * x[i + 1] : 0);
}
