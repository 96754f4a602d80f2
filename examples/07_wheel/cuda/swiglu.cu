#include "sigmoid.cuh"

// Where in x the gate of output i is. Its other factor is `width` further on.
__device__ inline size_t gate_of(unsigned i, int width) { return size_t(i / width) * width + i; }

template <class T>
__global__ void swiglu(const T* x, T* y, int width, int n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const size_t at = gate_of(i, width);
  const float gate = x[at], up = x[at + width];
  y[i] = gate * sigmoid(gate) * up;
}

template <class T>
__global__ void swiglu_backward(const T* x, const T* dy, T* dx, int width, int n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const size_t at = gate_of(i, width);
  const float gate = x[at], up = x[at + width], grad = dy[i], s = sigmoid(gate);
  dx[at] = grad * up * s * (1 + gate * (1 - s));
  dx[at + width] = grad * gate * s;
}
