__global__ void product(const float* x, const float* y, float* z, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] = x[i] * y[i];
}

__global__ void product_back(const float* x, const float* y, const float* dz, float* dx, float* dy, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  dx[i] = dz[i] * y[i];
  dy[i] = dz[i] * x[i];
}
