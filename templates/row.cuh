// A team's row, for kernels that go over it more than once.
// Each thread holds HELD elements in registers, so memory is read once. Only the rest of a longer row is read again.
#pragma once
#include "overlap.cuh"
#include "pack.cuh"
#include "team.cuh"

// How rows get from memory to registers.
enum Form {
  PACKED,  // Every row is whole, aligned packs.
  RAGGED,  // The arrays are aligned, but not their rows. The middle of a row moves in packs, and its ends singly.
           // A long row is shared by a cluster of gridDim.y blocks.
  SHORT,   // The same, for short rows. A block moves all of its rows together, through shared memory.
  SINGLY,  // Anything.
};

// What a kernel knows at one column. What it does not use is not loaded.
struct Element {
  float x, dy, weight, bias;
};

// The row is that of x, and also of dy if N is 2.
// LANES neighbouring threads read a run of packs together, and then the runs that follow it. That keeps a thread's
// packs a constant distance apart, so one address serves them all and registers are left for the data.
template <class T, Form FORM, int HELD, int N = 1>
class Row {
 public:
  // A team past the last row gets an empty one, because it must still reach the block's barriers.
  // The weight and the bias may be null.
  __device__ Row(const T* const (&arrays)[N], long long rows, long long cols, const T* weight = nullptr,
                 const T* bias = nullptr)
      : weight_(weight), bias_(bias), cols_(cols), rows_(rows) {
    left_ = exists() ? min(middle() - first(), (long long)PACKS * step()) : 0;
    wait_for_earlier_kernels();
#pragma unroll
    for (int j = 0; j < N; ++j) {
      arrays_[j] = arrays[j];
      if (FORM == SHORT) copy_rows(staging(j), arrays[j] + block_start());
    }
    if (FORM == SHORT) __syncthreads();
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const T* from = FORM == SHORT ? staging(j) + threadIdx.y * int(cols) : arrays[j] + start();
#pragma unroll
      for (int p = 0; p < PACKS; ++p) {
        if (p * step() < left_) held_[p][j] = load<VEC>(from + head() + first() + p * step());
      }
      if (holds_an_end()) end_[j] = load<1>(from + end_col());
    }
  }

  __device__ bool exists() const { return team_index() < rows_; }
  __device__ bool is_first_thread() const { return exists() && team_member() == 0; }

  // Op over f(element), for the whole row.
  template <class Op, class F>
  __device__ auto reduce(F f) const {
    auto result = Op::identity();
    for_packs([&](long long col, const auto& packs) {
      for_elements(col, packs, [&](int, Element element) { result = Op::of(result, f(element)); });
    });
    result = FORM == SHORT ? across_lanes<Op>(result, blockDim.x) : across_team<Op>(result);
    return FORM == RAGGED ? across_cluster<Op>(result) : result;
  }

  // y = f(element).
  template <class F>
  __device__ void write(T* y, F f) const {
    T* to = FORM == SHORT ? staging(0) + threadIdx.y * int(cols_) : y + start();
    for_packs([&](long long col, const auto& packs) {
      auto results = packs[0];
      for_elements(col, packs, [&](int k, Element element) { results.at[k] = T(f(element)); });
      store(to + col, results);
    });
    if constexpr (FORM == SHORT) {
      __syncthreads();
      copy_rows(y + block_start(), staging(0));
    }
  }

 private:
  static constexpr int WIDEST = 16 / sizeof(T), VEC = FORM == PACKED || FORM == RAGGED ? WIDEST : 1, PACKS = HELD / VEC;
  static constexpr int LANES = FORM == PACKED ? 8 : FORM == RAGGED ? 16 : 32, SHORT_BLOCK = 256;

  __device__ static unsigned team_size() { return FORM == RAGGED ? gridDim.y * blockDim.x : blockDim.x; }
  __device__ static unsigned team_member() {
    return FORM == RAGGED ? blockIdx.y * blockDim.x + threadIdx.x : threadIdx.x;
  }
  __device__ long long start() const { return team_index() * cols_; }
  __device__ static int step() { return FORM == SHORT ? blockDim.x : LANES * VEC; }
  __device__ static long long first() {
    const unsigned member = team_member();
    return FORM == SHORT ? threadIdx.x : (member / LANES * LANES * PACKS + member % LANES) * VEC;
  }

  // A row is a head, a middle that moves in packs, and a tail. Unless it is RAGGED, it is all middle.
  // That leaves one pack to the tail, so that `beside` never reads past the weights.
  __device__ int head() const { return FORM == RAGGED ? -unsigned(start()) % VEC : 0; }
  __device__ long long middle() const { return FORM == RAGGED ? max(cols_ - cols_ % VEC - VEC, 0ll) : cols_; }
  __device__ bool holds_an_end() const { return FORM == RAGGED && exists() && team_member() < cols_ - middle(); }
  __device__ long long end_col() const { return team_member() + (team_member() < head() ? 0 : middle()); }

  __device__ long long block_start() const { return (long long)blockIdx.x * blockDim.y * cols_; }
  __device__ static T* staging(int j) {
    __shared__ __align__(16) T rows[N][FORM == SHORT ? SHORT_BLOCK * HELD : WIDEST];
    return rows[j];
  }

  __device__ void copy_rows(T* to, const T* from) const {
    const int count = min(rows_ - (long long)blockIdx.x * blockDim.y, (long long)blockDim.y) * cols_;
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, whole = count - count % WIDEST;
#pragma unroll
    for (int i = thread * WIDEST, p = 0; p < HELD / WIDEST; ++p, i += SHORT_BLOCK * WIDEST) {
      if (i < whole) *reinterpret_cast<uint4*>(to + i) = *reinterpret_cast<const uint4*>(from + i);
    }
    if (whole + thread < count) to[whole + thread] = from[whole + thread];
  }

  // The weights or biases that go with a pack.
  template <int V>
  __device__ Pack<T, V> beside(const T* from, long long col, float absent) const {
    Pack<T, V> pack;
#pragma unroll
    for (int k = 0; k < V; ++k) pack.at[k] = T(absent);
    if constexpr (FORM == RAGGED && V > 1) {
      return from ? load_shifted(from + col - head(), head()) : pack;
    } else {
      return from ? load<V>(from + col) : pack;
    }
  }

  template <int V, class F>
  __device__ void for_elements(long long col, const Pack<T, V> (&packs)[N], F f) const {
    const Pack<T, V> weight = beside<V>(weight_, col, 1), bias = beside<V>(bias_, col, -0.0f);
#pragma unroll
    for (int k = 0; k < V; ++k) {
      f(k, Element{float(packs[0].at[k]), float(packs[N - 1].at[k]), float(weight.at[k]), float(bias.at[k])});
    }
  }

  template <class F>
  __device__ void for_packs(F f) const {
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      if (p * step() < left_) f(head() + first() + p * step(), held_[p]);
    }
    if constexpr (FORM == RAGGED) {
      if (holds_an_end()) f(end_col(), end_);
    }
    if constexpr (FORM != SHORT) for_the_rest(f);
  }

  template <class F>
  __device__ void for_the_rest(F f) const {
    const long long end = exists() ? middle() : 0;
#pragma unroll 1
    for (long long col = team_size() * HELD + team_member() * VEC; col < end; col += team_size() * VEC) {
      Pack<T, VEC> packs[N];
#pragma unroll
      for (int j = 0; j < N; ++j) packs[j] = load<VEC>(arrays_[j] + start() + head() + col);
      f(head() + col, packs);
    }
  }

  const T* arrays_[N];
  const T *const weight_, *const bias_;
  const long long cols_, rows_;
  int left_;  // Columns from this thread's first on, as far as it holds them.
  Pack<T, VEC> held_[PACKS][N];
  Pack<T, 1> end_[N];
};
