// y = x * x * w + z, and its gradients with planted mistakes. actor.py does the same on the stand-in driver.
template <class T>
__global__ void gated(const T* x, const T* w, const T* z, T* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = T(float(x[i]) * float(x[i]) * float(w[i]) + float(z[i]));
}

enum Bug { NONE, WRONG_SIGN, MISSING_TERM, SWAPPED, ONE_WRONG_ELEMENT, SKIPS_LAST };

template <class T>
__global__ void gated_back(const T* x, const T* w, const T* dy, T* dx, T* dw, int n, int bug) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n - (bug == SKIPS_LAST)) return;
  const float a = float(x[i]), term = a * float(w[i]) * float(dy[i]);
  float for_x = bug == MISSING_TERM ? term : 2 * term, for_w = a * a * float(dy[i]);
  if (bug == WRONG_SIGN) for_w = -for_w;
  if (bug == ONE_WRONG_ELEMENT && i == 617) for_x += 2;
  dx[i] = T(bug == SWAPPED ? for_w : for_x);
  dw[i] = T(bug == SWAPPED ? for_x : for_w);
}
