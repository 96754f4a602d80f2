// A product with a small result has too few tiles to fill a GPU, so each tile's sum over k is split among blocks.

constexpr int TILE = 16;

// Block z multiplies its share of k, into partial[z].
__global__ void partial_products(const float* a, const float* b, float* partial, int m, int n, int k, int share) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  const int x = threadIdx.x, y = threadIdx.y;
  const long long row = blockIdx.y * TILE + y, column = blockIdx.x * (long long)TILE + x;
  const long long first = blockIdx.z * (long long)share, end = min(first + share, (long long)k);
  float sum = 0;
  for (long long start = first; start < end; start += TILE) {
    a_tile[y][x] = row < m && start + x < end ? a[row * k + start + x] : 0;
    b_tile[y][x] = column < n && start + y < end ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (row < m && column < n) partial[(blockIdx.z * (long long)m + row) * n + column] = sum;
}

// In a fixed order, so the result repeats exactly, as one made with atomicAdd would not.
__global__ void add_rows(const float* x, float* y, int rows, long long columns) {
  const long long column = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (column >= columns) return;
  float sum = 0;
  for (int row = 0; row < rows; row++) sum += x[row * columns + column];
  y[column] = sum;
}
