__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T>
__global__ void scale(const T* x, const T* bias, T* y, float by, int n) {
  const int i = thread_index();
  if (i < n) y[i] = float(x[i]) * by + (bias ? float(bias[i]) : 0.f);
}

__global__ void accumulate(float* total, const float* x, float* before, int n) {
  const int i = thread_index();
  if (i >= n) return;
  if (before) before[i] = total[i];
  total[i] += x[i];
}

template <int Step>
__global__ void sample(const float* x, float* kept, int* where, int count) {
  const int i = thread_index();
  if (i >= count) return;
  kept[i] = x[i * Step];
  if (where) where[i] = i * Step;
}

template <class T>
__global__ void ramp(T* y, int n, T start) {
  if (thread_index() < n) y[thread_index()] = start + thread_index();
}

__global__ void per_sm(const float* x, float* y) { y[blockIdx.x] = x[0]; }

struct Line {
  float slope, offset;
};

__global__ void bare(float* x, Line line, int n) {
  if (thread_index() < n) x[thread_index()] = line.slope * x[thread_index()] + line.offset;
}
