// A team's row, for kernels that go over it more than once.
// Each thread holds HELD elements in registers, so memory is read once. Only the rest of a longer row is read again.
#pragma once
#include "pack.cuh"
#include "team.cuh"

// LANES neighbouring threads read a run of packs together, and then the runs that follow it. That keeps a thread's packs
// a constant distance apart, so one address serves them all and registers are left for the data.
template <class T, int VEC, int HELD, int LANES>
class Row {
 public:
  // A team past the last row gets an empty one, because it must still reach the block's barriers.
  __device__ Row(const T* x, long long rows, long long cols) : x_(x), cols_(cols), rows_(rows) {
    left_ = team_index() < rows ? min(cols - first(), (long long)PACKS * STEP) : 0;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      if (p * STEP < left_) held_[p] = load<VEC>(x + start() + first() + p * STEP);
    }
  }

  // Op over f(x), for the whole row.
  template <class Op, class F>
  __device__ float reduce(F f) const {
    float result = Op::identity();
    for_packs([&](long long, Pack<T, VEC> x) {
#pragma unroll
      for (int k = 0; k < VEC; ++k) result = Op::of(result, f(float(x.at[k])));
    });
    return across_team<Op>(result);
  }

  // y = f(x) * weight + bias, where either of those may be null.
  template <class F>
  __device__ void write(T* y, F f, const T* weight = nullptr, const T* bias = nullptr) const {
    for_packs([&](long long col, Pack<T, VEC> x) {
      const Pack<T, VEC> w = load_or(weight, col, 1), b = load_or(bias, col, -0.0f);
#pragma unroll
      for (int k = 0; k < VEC; ++k) x.at[k] = T(f(float(x.at[k])) * float(w.at[k]) + float(b.at[k]));
      store(y + start() + col, x);
    });
  }

 private:
  static constexpr int PACKS = HELD / VEC, STEP = LANES * VEC;

  __device__ static long long first() { return (threadIdx.x / LANES * LANES * PACKS + threadIdx.x % LANES) * VEC; }
  __device__ long long start() const { return team_index() * cols_; }

  __device__ static Pack<T, VEC> load_or(const T* from, long long col, float absent) {
    Pack<T, VEC> pack;
#pragma unroll
    for (int k = 0; k < VEC; ++k) pack.at[k] = T(absent);
    return from ? load<VEC>(from + col) : pack;
  }

  template <class F>
  __device__ void for_packs(F f) const {
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      if (p * STEP < left_) f(first() + p * STEP, held_[p]);
    }
    if (team_index() >= rows_) return;
#pragma unroll 1
    for (long long col = blockDim.x * HELD + threadIdx.x * VEC; col < cols_; col += blockDim.x * VEC) {
      f(col, load<VEC>(x_ + start() + col));
    }
  }

  const T* const x_;
  const long long cols_, rows_;
  int left_;  // Columns from this thread's first on, as far as it holds them.
  Pack<T, VEC> held_[PACKS];
};
