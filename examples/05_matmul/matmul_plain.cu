template <class T>
__global__ void matmul(const T* a, const T* b, float* c, int m, int n, int k) {
  __shared__ float as[16][17], bs[16][17];
  const int x = threadIdx.x, y = threadIdx.y;
  const long long top = blockIdx.y * 16, left = blockIdx.x * 16;
  float sum = 0;
  for (int start = 0; start < k; start += 16) {
    as[y][x] = top + y < m && start + x < k ? float(a[(top + y) * k + start + x]) : 0;
    bs[y][x] = left + y < n && start + x < k ? float(b[(left + y) * k + start + x]) : 0;
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += as[y][i] * bs[x][i];
    __syncthreads();
  }
  if (top + y < m && left + x < n) c[(top + y) * n + left + x] = sum;
}
