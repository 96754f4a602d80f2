// Reads any views in the output's order.
#pragma once
#include "elementwise.cuh"

constexpr int THREADS = 256;

// How an input runs: along its dimension of smallest stride, or along the last if it is broadcast along that.
struct Grain {
  int size;        // Of the run, with the dimensions outside it that continue it.
  int stride;      // Along it.
  int pitch;       // The output's stride along it, so 1 for an input that runs the same way as the output.
  bool has_packs;  // Whether every VEC-th element along it starts an aligned pack, or else VEC equal elements.
};

// The spec cannot see into a layout, so each thread looks for itself. Returns whether `locate` can be used.
template <int VEC, class T, int N>
__device__ bool survey(const View<T> (&x)[N], Grain (&grains)[N]) {
  const rtcbuild::Layout& first = *x[0].layout;
  bool alike = true;
  long long reach[N] = {};
  int pitch = 1, others[N] = {};
#pragma unroll
  for (int j = 0; j < N; ++j) {
    grains[j] = {1, 0, 1};
    alike &= x[j].layout->rank == first.rank;
  }
#pragma unroll 1
  for (int dim = first.rank - 1; dim >= 0; --dim) {
    const int size = first.shape[dim];
#pragma unroll
    for (int j = 0; j < N; ++j)
      alike &= int(x[j].layout->shape[dim]) == size;  // Past 8 dimensions, each merges its own.
    if (size == 1) continue;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const long long whole = x[j].layout->stride[dim];
      const int stride = whole;
      const bool is_finer = pitch == 1 || (stride && abs(stride) < abs(grains[j].stride));
      reach[j] += llabs(whole) * (size - 1);
      if (is_finer) {
        others[j] |= grains[j].stride;
        grains[j] = {size, stride, pitch};
      } else if (unsigned(grains[j].size) * grains[j].pitch == pitch &&
                 unsigned(grains[j].size) * grains[j].stride == stride) {
        grains[j].size *= unsigned(size);
      } else {
        others[j] |= stride;
      }
    }
    pitch *= unsigned(size);
  }
  long long largest = first.size;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const bool is_packed = grains[j].stride == 1 && others[j] % VEC == 0 && is_aligned<VEC>(x[j].data);
    grains[j].has_packs = grains[j].size % VEC == 0 && (is_packed || grains[j].stride == 0);
    largest |= reach[j];
  }
  return alike && largest >> 31 == 0;
}

// Layout::divide in 32 bits. Its multiplier is the high half of the one for 64, rounded up.
__device__ inline unsigned divide(const rtcbuild::Layout& layout, unsigned index, int dim) {
  return (__umulhi(index, unsigned(layout.multiplier[dim] >> 32) + 1) + index) >> layout.shift[dim];
}

// Layout::offset in 32 bits, for several elements of several views at once, which share the divisions.
template <class T, int N, int COUNT>
__device__ void locate(const View<T> (&x)[N], unsigned (&index)[COUNT], int (&offsets)[COUNT][N]) {
  const rtcbuild::Layout& first = *x[0].layout;
#pragma unroll
  for (int k = 0; k < COUNT * N; ++k) offsets[k / N][k % N] = 0;
#pragma unroll 1
  for (int dim = first.rank - 1; dim > 0; --dim) {
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
      const unsigned outer = divide(first, index[k], dim), inner = index[k] - outer * unsigned(first.shape[dim]);
#pragma unroll
      for (int j = 0; j < N; ++j) offsets[k][j] += inner * int(x[j].layout->stride[dim]);
      index[k] = outer;
    }
  }
#pragma unroll
  for (int k = 0; k < COUNT * N; ++k) offsets[k / N][k % N] += index[k / N] * int(x[k % N].layout->stride[0]);
}

// A pack of an input that has them.
template <int VEC, class T, class Whole = typename Bits<VEC * sizeof(T)>::type>
__device__ Whole load_or_repeat(const T* from, bool repeats) {
  if (!repeats) return *reinterpret_cast<const Whole*>(from);
  const unsigned word =
      *reinterpret_cast<const typename Bits<sizeof(T)>::type*>(from) * (sizeof(T) == 2 ? 0x10001u : 1u);
  return bits_as<Whole>(uint4{word, word, word, word});
}

// In those that follow, a thread past the end reads the last elements again, which costs less than a branch.
template <class Map>
__device__ void gather_packs(const Map& map, unsigned n, const Grain (&grains)[Map::INPUTS]) {
  constexpr int N = Map::INPUTS, VEC = Map::VEC, AT_ONCE = N == 1 ? 4 : N == 2 ? 3 : 2;
  constexpr unsigned APART = THREADS * VEC;
#pragma unroll 1
  for (unsigned first = blockIdx.x * AT_ONCE * APART + threadIdx.x * VEC; first < n;
       first += gridDim.x * AT_ONCE * APART) {
    unsigned index[AT_ONCE];
    int offsets[AT_ONCE][N];
    typename Map::Inputs packs[AT_ONCE];
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) index[k] = min(first + k * APART, n - VEC);
    locate(map.x, index, offsets);
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) {
#pragma unroll
      for (int j = 0; j < N; ++j)
        packs[k].of[j] = load_or_repeat<VEC>(map.x[j].data + offsets[k][j], !grains[j].stride);
    }
#pragma unroll
    for (int k = 0; k < AT_ONCE; ++k) {
      if (first + k * APART < n) map.store_packs(first + k * APART, map.call(packs[k]));
    }
  }
}

// Locates elements that are `apart` from each other. If rows are long they lie in two at most, so the two ends tell
// all.
template <class T, int N, int COUNT>
__device__ void locate_spaced(const View<T> (&x)[N], unsigned first, unsigned apart, unsigned n,
                              int (&offsets)[COUNT][N]) {
  const int last = max(x[0].layout->rank - 1, 0);
  const unsigned cols = x[0].layout->shape[last], span = (COUNT - 1) * apart;
  if (span < cols && first + span < n) {
    unsigned index[] = {first, first + span};
    int ends[2][N];
    locate(x, index, ends);
    const unsigned in_row = cols - (first - divide(*x[0].layout, first, last) * cols);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const unsigned step = apart * unsigned(x[j].layout->stride[last]), in_next = ends[1][j] - (COUNT - 1) * step;
#pragma unroll
      for (int k = 0; k < COUNT; ++k) offsets[k][j] = (k * apart < in_row ? ends[0][j] : in_next) + k * step;
    }
  } else {
    unsigned index[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; ++k) index[k] = min(first + k * apart, n - 1);
    locate(x, index, offsets);
  }
}

// A thread's elements are `apart` from each other, and neighbouring threads take those between.
template <class Map>
__device__ void gather_singly(const Map& map, unsigned n, unsigned apart) {
  constexpr int N = Map::INPUTS, VEC = Map::VEC, AT_ONCE = 8, PACKS = AT_ONCE / VEC;
#pragma unroll 1
  for (unsigned item = blockIdx.x * THREADS + threadIdx.x;; item += gridDim.x * THREADS) {
    const unsigned first = item + (apart & (apart - 1) ? item / apart * apart : item & -apart) * (AT_ONCE - 1);
    if (first >= n) return;
    const bool is_run = apart == 1 && first + AT_ONCE <= n;
    int offsets[AT_ONCE][N];
    locate_spaced(map.x, first, apart, n, offsets);
    // All the loads come before any use, so that they are under way together.
    typename Map::Inputs packs[PACKS] = {};
    Pack<typename Map::Input, VEC> singles[PACKS][N] = {};
    bool is_packed[N];
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto* data = map.x[j].data;
      is_packed[j] = N > 1 && is_run && map.x[j].layout->contiguous && is_aligned<VEC>(data);
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k) {
        if (!is_packed[j]) singles[k / VEC][j].at[k % VEC] = data[offsets[k][j]];
        if (is_packed[j] && k % VEC == 0) packs[k / VEC].of[j] = load_or_repeat<VEC>(data + first + k, false);
      }
    }
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (!is_packed[j]) packs[p].of[j] = bits_as<typename Map::InputBits>(singles[p][j]);
      }
      const auto results = map.call(packs[p]);
      if (is_run && map.has_aligned_outputs()) {
        map.store_packs(first + p * VEC, results);
      } else {
        map.store_singly(first + p * VEC * apart, apart, n, results);
      }
    }
  }
}

// For what 32 bits cannot count. Neighbouring elements are found together, while they lie in one row.
template <class Map>
__device__ void gather_huge(const Map& map, long long n) {
  constexpr int N = Map::INPUTS, VEC = Map::VEC;
  const long long apart = (long long)gridDim.x * THREADS * VEC;
#pragma unroll 1
  for (long long first = ((long long)blockIdx.x * THREADS + threadIdx.x) * VEC; first < n; first += apart) {
    Packs<typename Map::Input, VEC, N> packs;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const rtcbuild::Layout& layout = *map.x[j].layout;
      const int last = layout.rank - 1;
#pragma unroll 1
      for (int k = 0; k < VEC; ++k) {
        const auto* from = map.x[j].data;
        long long index = min(first + k, n - 1);
#pragma unroll 1
        for (int dim = last; dim >= 0; --dim) {
          const long long outer = layout.divide(index, dim);
          from += (index - outer * layout.shape[dim]) * layout.stride[dim];
          index = outer;
        }
        if (k == 0 && layout.shape[last] % VEC == 0 && layout.stride[last] == 1 && is_aligned<VEC>(from)) {
          packs.of[j] = load<VEC>(from);
          break;
        }
#pragma unroll
        for (int i = 1; i < VEC; ++i) packs.of[j].at[i - 1] = packs.of[j].at[i];
        packs.of[j].at[VEC - 1] = *from;
      }
    }
    const auto results = map.call(bits_as<typename Map::Inputs>(packs));
    if (first + VEC <= n && map.has_aligned_outputs()) {
      map.store_packs(first, results);
    } else {
      map.store_singly(first, 1ll, n, results);
    }
  }
}
