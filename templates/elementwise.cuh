// y[i] = f(x[i]...) for contiguous outputs and inputs. gather.cuh and tiles.cuh take any views as inputs.
#pragma once
#include <rtcbuild/layout.cuh>

#include "overlap.cuh"
#include "pack.cuh"

template <class T>
struct View {
  const T* data;
  const rtcbuild::Layout* layout;
};

// Unlike ?: this chooses between values and not addresses, which would put both on the stack.
template <class T>
__device__ T either(bool condition, T yes, T no) {
  return condition ? yes : no;
}

// A pack of each of N arrays.
template <class T, int VEC, int N>
struct Packs {
  Pack<T, VEC> of[N];
};

// N inputs and M outputs, and one of the F::COUNT functions between them: F::of(op, const float* in, float* out).
template <class T, int N, class O, int M, class F>
struct Map {
  static constexpr int INPUTS = N, OUTPUTS = M, VEC = 16 / (sizeof(T) > sizeof(O) ? sizeof(T) : sizeof(O));
  using Input = T;
  // Packs as the words that registers hold. Where 16-bit elements pass a branch, the compiler takes each word apart.
  using InputBits = typename Bits<VEC * sizeof(T)>::type;
  using OutputBits = typename Bits<VEC * sizeof(O)>::type;
  struct Inputs {
    InputBits of[N];
  };
  struct Outputs {
    OutputBits of[M];
  };

  View<T> x[N];
  O* y[M];
  int op;

  template <int OP, int V>
  __device__ static Packs<O, V, M> apply(const Packs<T, V, N>& packs) {
    Packs<O, V, M> results;
#pragma unroll
    for (int k = 0; k < V; ++k) {
      float in[N], out[M];
#pragma unroll
      for (int j = 0; j < N; ++j) in[j] = float(packs.of[j].at[k]);
      F::of(OP, in, out);
#pragma unroll
      for (int m = 0; m < M; ++m) results.of[m].at[k] = O(out[m]);
    }
    return results;
  }

  template <int OP = 0>
  __device__ static Outputs dispatch(int op, Inputs packs) {
    if constexpr (OP + 1 < F::COUNT) {
      if (op != OP) return dispatch<OP + 1>(op, packs);
    }
    return bits_as<Outputs>(apply<OP>(bits_as<Packs<T, VEC, N>>(packs)));
  }

  // The kernel for views applies `op` in many places, and a copy at each would triple its compile time.
  __device__ __noinline__ static Outputs out_of_line(int op, Inputs packs) { return dispatch(op, packs); }
  __device__ Outputs call(Inputs packs) const { return out_of_line(op, packs); }

  __device__ bool has_aligned_outputs() const { return is_aligned<VEC>(y[0]) && is_aligned<VEC>(y[M - 1]); }

  template <class Index>
  __device__ void store_packs(Index i, Outputs results) const {
#pragma unroll
    for (int m = 0; m < M; ++m) __stwb(reinterpret_cast<OutputBits*>(y[m] + i), results.of[m]);
  }

  // Stores the results `apart` from each other, as far as they come before `end`.
  template <class Index>
  __device__ void store_singly(Index i, Index apart, Index end, Outputs results) const {
#pragma unroll
    for (int m = 0; m < M; ++m) {
      const auto pack = bits_as<Pack<O, VEC>>(results.of[m]);
#pragma unroll
      for (int k = 0; k < VEC; ++k) {
        if (i + k * apart < end) y[m][i + k * apart] = pack.at[k];
      }
    }
  }
};

template <int OP, int V, class Map>
__device__ void map_at(const Map& map, long long i) {
  Packs<typename Map::Input, V, Map::INPUTS> packs;
#pragma unroll
  for (int j = 0; j < Map::INPUTS; ++j) packs.of[j] = load<V>(map.x[j].data + i);
  const auto results = Map::template apply<OP>(packs);
#pragma unroll
  for (int m = 0; m < Map::OUTPUTS; ++m) store(map.y[m] + i, results.of[m]);
}

// A thread takes one pack. Every array must be aligned to one.
template <int OP, class Map>
__device__ void map_contiguous(const Map& map, long long n) {
  const long long first = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * Map::VEC;
  wait_for_earlier_kernels();
  if (first + Map::VEC <= n) return map_at<OP, Map::VEC>(map, first);
#pragma unroll 1
  for (long long i = first; i < n; ++i) map_at<OP, 1>(map, i);
}
