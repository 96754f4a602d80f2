#define EACH(i, n) if (const int i = blockIdx.x * blockDim.x + threadIdx.x; i < n)

__global__ void cube(const double* x, double* y, int n) {
  EACH(i, n) y[i] = x[i] * x[i] * x[i];
}

__global__ void cube_back(const double* x, const double* dy, double* dx, int n) {
  EACH(i, n) dx[i] = 3 * x[i] * x[i] * dy[i];
}

__global__ void cube_back_back(const double* x, const double* dy, const double* ddx, double* for_x, double* for_dy, int n) {
  EACH(i, n) {
    for_x[i] = 6 * x[i] * dy[i] * ddx[i];
    for_dy[i] = 3 * x[i] * x[i] * ddx[i];
  }
}

__global__ void blend(const double* x, const double* weight, const double* bias, double* y, double* positive, double by,
                      int factor, int n) {
  EACH(i, n) {
    y[i] = x[i] * weight[i] * by * factor + (bias ? bias[i] : 0);
    if (positive) positive[i] = x[i] > 0;
  }
}

__global__ void blend_back(const double* weight, const double* dy, double* dx, double* dbias, double by, int factor, int n) {
  EACH(i, n) {
    dx[i] = dy[i] * weight[i] * by * factor;
    if (dbias) dbias[i] = dy[i];
  }
}
