// Softmax over each row, and its gradient.
#pragma once
#include "row.cuh"

template <class T, Form FORM, int HELD>
__global__ void __launch_bounds__(1024, 1) softmax(const T* x, T* y, long long rows, long long cols) {
  const Row<T, FORM, HELD> row({x}, rows, cols);
  const float top = row.template reduce<Max>([](Element e) { return e.x; });
  const float scale = 1 / row.template reduce<Sum>([=](Element e) { return __expf(e.x - top); });
  row.write(y, [=](Element e) { return __expf(e.x - top) * scale; });
}

// The row's x is softmax's output.
template <class T, Form FORM, int HELD>
__global__ void __launch_bounds__(1024, 1)
    softmax_backward(const T* y, const T* dy, T* dx, long long rows, long long cols) {
  const Row<T, FORM, HELD, 2> row({y, dy}, rows, cols);
  const float expected = row.template reduce<Sum>([](Element e) { return e.x * e.dy; });
  row.write(dx, [=](Element e) { return e.x * (e.dy - expected); });
}
