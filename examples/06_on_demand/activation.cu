__device__ float activation(float x) { return x / (1 + expf(-x)); }
