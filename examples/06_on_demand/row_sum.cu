__device__ float activation(float x);  // Defined in the source that the spec links with.

template <int Cols>
__global__ void row_sum(const float* x, float* y, int rows) {
  const long long row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
#pragma unroll
  for (int col = 0; col < Cols; ++col) sum += activation(x[row * Cols + col]);
  y[row] = sum;
}
