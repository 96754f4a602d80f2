template <class T>
__global__ void add(const T* x, const T* y, T* z, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] = x[i] + y[i];
}

__global__ void blend(const float* a, const float* b, const float* c, const float* d, const float* e, const float* f,
                      const float* g, float wa, float wb, float wc, float wd, float we, float wf, float wg, float* z,
                      int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] = wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i] + we * e[i] + wf * f[i] + wg * g[i];
}
