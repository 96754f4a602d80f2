// Runs the narrow floats' conversions and arithmetic on the host, and writes every result as a double.
#include <cstdio>
#include <cstring>
#include <limits>
#include <vector>

#ifdef STAND_INS
#include <rtcbuild_torch/floats.cuh>
#endif
#include "arithmetic.cu"

std::vector<double> results;

float from_bits(unsigned bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// Every tie of every type is among the floats whose low 12 bits are zero. These are those, and their neighbours.
template <class T> void convert() {
  for (unsigned high = 0; high < 1 << 20; high += sizeof(T) == 1 ? 16 : 1) {
    for (int step = -1; step <= 1; step++) {
      const T rounded = from_bits((high << 12) + step);
      results.push_back(sizeof(T) == 2 && float(rounded) != float(rounded) ? -1 : rounded.x);  // NaNs differ by target.
    }
  }
  for (unsigned bits = 0; bits < 1 << 8 * sizeof(T); bits++) results.push_back(float(T(bits, T::from_bits())));
}

template <class T> void check() {
  convert<T>();
  using Limits = std::numeric_limits<T>;
  for (T value : {Limits::min(), Limits::max(), Limits::lowest(), Limits::epsilon(), Limits::denorm_min(), Limits::quiet_NaN()})
    results.push_back(value.x);
  for (int value : {Limits::digits, Limits::min_exponent, Limits::max_exponent, int(Limits::has_infinity)})
    results.push_back(value);
  unsigned state = 1;
  const auto next = [&state] { return int((state = state * 1664525 + 1013904223) >> 8) - (1 << 23); };
  for (int i = 0; i < 2000; i++) {
    const float x = next() / 4e5f, y = next() / 3e6f;
    results.resize(results.size() + kResults);
    compute<T>(x, y, next() >> (i % 24), &results.back() + 1 - kResults);
  }
}

int main() {
  check<c10::Half>();
  check<c10::BFloat16>();
  check<c10::Float8_e4m3fn>();
  check<c10::Float8_e5m2>();
  check<c10::Float8_e4m3fnuz>();
  check<c10::Float8_e5m2fnuz>();
  convert<c10::Float8_e8m0fnu>();
  std::fwrite(results.data(), sizeof(double), results.size(), stdout);
}
