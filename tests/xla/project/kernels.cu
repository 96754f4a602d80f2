// Each runs as one thread. played.py does the same for the stand-in driver.
#define EACH(i, n) for (long long i = 0; i < (n); i++)

template <class T>
__global__ void scale(const T* x, const T* w, T* y, float alpha, int rows, int cols) {
  EACH(i, rows * cols) y[i] = alpha * x[i] * (w ? w[i % cols] : 1);
}

template <class T>
__global__ void scale_back(const T* x, const T* w, const T* dy, T* dx, T* dw, float alpha, int rows, int cols) {
  EACH(i, rows * cols) dx[i] = alpha * dy[i] * (w ? w[i % cols] : 1);
  if (!dw) return;
  EACH(i, cols) dw[i] = 0;
  EACH(i, rows * cols) dw[i % cols] += alpha * dy[i] * x[i];
}

extern "C" {

__global__ void running_sum(const float* x, float* y, int n) { EACH(i, n) y[i] = x[i] + (i ? y[i - 1] : 0); }

__global__ void square(const float* x, float* y, int n) { EACH(i, n) y[i] = x[i] * x[i]; }

__global__ void square_back(const float* x, const float* dy, float* dx, int n) { EACH(i, n) dx[i] = 2 * x[i] * dy[i]; }

__global__ void square_back_back(const float* x, const float* dy, const float* g, float* gx, float* gdy, int n) {
  EACH(i, n) gx[i] = 2 * dy[i] * g[i];
  EACH(i, n) gdy[i] = 2 * x[i] * g[i];
}

__global__ void accumulate(float* total, const float* x, float* before, int n) {
  EACH(i, n) {
    if (before) before[i] = total[i];
    total[i] += x[n - 1 - i];
  }
}

__global__ void reverse(const float* x, float* held, float* y, int n) {
  EACH(i, n) held[i] = x[i];
  EACH(i, n) y[i] = held[n - 1 - i];
}

__global__ void widen(const int* x, unsigned long long* y, unsigned long long more) { *y = *x + more; }

struct Line { float slope; int start; };
__global__ void line(float* y, Line p, int n) { EACH(i, n) y[i] = p.start + p.slope * i; }

__global__ void set_first(float* y, float value) { *y = value; }

__global__ void note(const float* x) {}

}

__constant__ float offset;
extern "C" __global__ void shift(const float* x, float* y, int n) { EACH(i, n) y[i] = x[i] + offset; }

template <int STEP>
__global__ void count(int* y, int n) { EACH(i, n) y[i] = STEP * i; }
