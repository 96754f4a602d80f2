// Reads an input that runs along another dimension than the output does, as a transposed one does. Its tiles go through
// shared memory, so that reads and writes both run along memory.
//
// The output is taken as a matrix: the dimensions up to that one count its rows, and the others its columns. Whatever
// the strides, an element's offset is then its row's plus its column's, and a tile needs only a small table of each.
#pragma once
#include "gather.cuh"

template <class Map>
class Tiles {
  using T = typename Map::Input;
  using Whole = typename Map::InputBits;
  static constexpr int N = Map::INPUTS, VEC = Map::VEC, HEIGHT = 256 / sizeof(T), WIDEST = 128;

 public:
  // Input `lead` is staged. If the other runs the same way, it is their result that is staged.
  __device__ Tiles(const Map& map, Grain first, Grain second, int lead)
      : map_(map), lead_(lead), cols_(either(lead, second.pitch, first.pitch)) {
    data_[0] = either(lead, map.x[N - 1].data, map.x[0].data);
    data_[1] = either(lead, map.x[0].data, map.x[N - 1].data);
    both_ = N > 1 && first.pitch == second.pitch;
    repeats_ = !first.stride || !second.stride;
    has_packs_ = first.has_packs && second.has_packs && (N == 1 || both_ || min(first.pitch, second.pitch) == 1) &&
                 cols_ % VEC == 0 && map.has_aligned_outputs();
  }

  // Any grid will do, since the spec cannot know how many tiles there are. `width` is a power of two up to WIDEST.
  __device__ void run(unsigned n, unsigned width) {
    const unsigned across = (cols_ + width - 1) >> log2(width);
#pragma unroll 1
    for (unsigned index = blockIdx.x;; index += gridDim.x) {
      // Blocks that run together write along the same rows.
      const unsigned down = index / across, left = (index - down * across) * width;
      const long long corner = (long long)down * HEIGHT * cols_;
      if (corner >= n) return;
      first_ = corner + left;
      width_ = min(cols_ - left, width);
      const bool is_row = threadIdx.x < HEIGHT;
      const long long row_start = corner + (long long)threadIdx.x * cols_;
      // Past the edges the tables repeat the edge, so that threads can read on without a test.
      unsigned indices[] = {is_row ? unsigned(min(row_start, (long long)n - cols_))
                                   : min(left + threadIdx.x - HEIGHT, cols_ - 1)};
      int offsets[1][N];
      locate(map_.x, indices, offsets);
      __syncthreads();  // The last tile may still be in use.
      table(0)[threadIdx.x] = either(lead_, offsets[0][N - 1], offsets[0][0]);
      if (N > 1) table(1)[threadIdx.x] = either(lead_, offsets[0][0], offsets[0][N - 1]);
      height_ = __syncthreads_count(is_row && row_start < n);
      wait_for_earlier_kernels();
      has_packs_ ? stage_packs() : stage_singly();
      __syncthreads();
      has_packs_ ? write_packs() : write_singly(n);
    }
  }

 private:
  // Side 0 is the lead and side 1 the other input. A table has the rows' offsets, and then the columns'.
  __device__ static int* table(int side) {
    __shared__ __align__(16) int offsets[N][THREADS];
    return offsets[side % N];
  }

  // A column of the tile is a line here. Two layouts each spread a row over the banks: for single elements a word of
  // padding ends each line, and otherwise pack p of column c lies at p ^ (c / VEC).
  static constexpr int PADDED = HEIGHT + 4 / sizeof(T);
  __device__ static T* staging() {
    __shared__ __align__(16) T lines[WIDEST * PADDED];
    return lines;
  }
  __device__ static T* staged_pack(unsigned col, unsigned p) {
    return staging() + col * HEIGHT + (p ^ (col / VEC % (HEIGHT / VEC))) * VEC;
  }

  __device__ static int log2(int n) { return 32 - __clz(n - 1); }  // Rounded up.

  // The block as lanes along `size` things, of which each thread keeps to one, by `step` threads the other way.
  struct Place {
    int along, first, step;

    __device__ Place(int size)
        : along(threadIdx.x & ((1 << log2(size)) - 1)), first(threadIdx.x >> log2(size)), step(THREADS >> log2(size)) {}
  };

  __device__ const T* address(int side, int row_offset, int col_offset) const {
    return data_[side] + int(unsigned(row_offset) + col_offset);  // Unsigned, or the compiler would add in 64 bits.
  }

  __device__ static Whole& whole(const T* address) { return *reinterpret_cast<Whole*>(const_cast<T*>(address)); }

  __device__ typename Map::Outputs finished(Whole staged, Whole other) const {
    if constexpr (N == 1) {
      return map_.call({{staged}});
    } else {
      if (both_) return {{staged}};
      return map_.call({{either(lead_, other, staged), either(lead_, staged, other)}});
    }
  }

  __device__ void stage_packs() const {
    const Place at(height_ / VEC);
    const int width = at.along * VEC < height_ ? width_ : 0;
    const int lead = table(0)[at.along * VEC], other = table(1)[at.along * VEC];
#pragma unroll 2
    for (int col = at.first; col < width; col += at.step) {
      start_copy<VEC>(staged_pack(col, at.along), address(0, lead, table(0)[HEIGHT + col]));
    }
    if constexpr (N > 1) {
      constexpr int AT_ONCE = 4;
#pragma unroll 1
      for (int first = at.first; both_ && first < width; first += AT_ONCE * at.step) {
        Whole others[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k) {
          others[k] = whole(address(1, other, table(1)[HEIGHT + min(first + k * at.step, width - 1)]));
        }
        finish_copies();
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k) {
          const int col = first + k * at.step;
          if (col >= width) break;
          Whole& staged = whole(staged_pack(col, at.along));
          staged = map_.call({{staged, others[k]}}).of[0];
        }
      }
    }
    finish_copies();
  }

  __device__ void write_packs() const {
    constexpr int AT_ONCE = N == 1 ? 1 : 4;
    const Place at(width_ / VEC);
    const int col = at.along * VEC, height = col < width_ ? height_ : 0, other = table(1)[HEIGHT + col];
#pragma unroll 1
    for (int first = at.first; first < height; first += AT_ONCE * at.step) {
      Whole others[AT_ONCE] = {};
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k) {
        const int row = min(first + k * at.step, height - 1);
        if (N > 1 && !both_) others[k] = load_or_repeat<VEC>(address(1, table(1)[row], other), repeats_);
      }
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k) {
        const unsigned row = first + k * at.step;
        if (row >= height) break;
        const T* from = staged_pack(col, row / VEC) + row % VEC;
        Pack<T, VEC> pack;
#pragma unroll
        for (int i = 0; i < VEC; ++i) pack.at[i] = from[i * HEIGHT];
        map_.store_packs(first_ + row * cols_ + col, finished(bits_as<Whole>(pack), others[k]));
      }
    }
  }

  // Here a thread takes neighbouring columns, and below neighbouring rows, so its places in shared memory are
  // constants.
  __device__ void stage_singly() const {
    constexpr int AT_ONCE = sizeof(T) == 2 && N == 1 ? 16 : 8, PACKS = AT_ONCE / VEC;
    const Place at(height_);
    const int width = at.along < height_ ? width_ : 0, lead = table(0)[at.along], other = table(1)[at.along];
#pragma unroll 1
    for (int first = at.first * AT_ONCE; first < width; first += AT_ONCE * at.step) {
      Pack<T, VEC> leads[PACKS], others[PACKS];
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k) leads[k / VEC].at[k % VEC] = *address(0, lead, table(0)[HEIGHT + first + k]);
      if constexpr (N > 1) {
        if (both_) {
#pragma unroll
          for (int k = 0; k < AT_ONCE; ++k)
            others[k / VEC].at[k % VEC] = *address(1, other, table(1)[HEIGHT + first + k]);
#pragma unroll
          for (int p = 0; p < PACKS; ++p) {
            leads[p] = bits_as<Pack<T, VEC>>(map_.call({{bits_as<Whole>(leads[p]), bits_as<Whole>(others[p])}}));
          }
        }
      }
      T* to = staging() + first * PADDED + at.along;
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k) to[k * PADDED] = leads[k / VEC].at[k % VEC];
    }
  }

  __device__ void write_singly(unsigned n) const {
    using Words = Pack<unsigned, sizeof(Whole) / 4>;
    const Place at(width_);
    const int height = at.along < width_ ? height_ : 0, other = table(1)[HEIGHT + at.along];
#pragma unroll 1
    for (int first = at.first * VEC; first < height; first += VEC * at.step) {
      const unsigned* from = reinterpret_cast<const unsigned*>(staging() + at.along * PADDED + first);
      Words staged;
      Whole others = {};
#pragma unroll
      for (int k = 0; k < sizeof staged / 4; ++k) staged.at[k] = from[k];
      if (N > 1 && !both_) {
        Pack<T, VEC> singles;
#pragma unroll
        for (int k = 0; k < VEC; ++k) singles.at[k] = *address(1, table(1)[first + k], other);
        others = bits_as<Whole>(singles);
      }
      map_.store_singly(first_ + first * cols_ + at.along, cols_, n, finished(bits_as<Whole>(staged), others));
    }
  }

  const Map& map_;
  const T* data_[2];
  const int lead_;
  const unsigned cols_;
  bool both_, repeats_, has_packs_;
  unsigned first_;  // The tile's first element in the output.
  int height_, width_;
};

// With fewer elements than this along either way, the cache does as well as a tile.
constexpr int LEAST_SIDE = 8;

template <class Map>
__device__ void map_views(const Map& map, long long n, int tile_width) {
  constexpr int N = Map::INPUTS;
  Grain grains[N];
  const bool is_small = survey<Map::VEC>(map.x, grains);
  bool has_packs = map.has_aligned_outputs();
  int lead = -1, cost = 0;
  unsigned apart = 0;
#pragma unroll
  for (int j = N - 1; j >= 0; --j) {
    const Grain grain = grains[j];
    has_packs &= grain.has_packs && grain.pitch == 1;
    if (min(grain.pitch, grain.size) >= LEAST_SIDE) lead = j;
    if (grain.pitch >= 32 && grain.pitch <= n / 8) apart = grain.pitch;
    if (!map.x[j].layout->contiguous) cost += grain.pitch > 1 ? 2 : min(abs(grain.stride), 2);
  }
  // Inputs that run the same way are combined before staging, in their own order.
  if (lead > 0 && grains[0].pitch == grains[N - 1].pitch) lead = 0;
  if constexpr (N <= 2) {
    if (is_small && lead >= 0) return Tiles<Map>(map, grains[0], grains[N - 1], N > 1 ? lead : 0).run(n, tile_width);
  }
  wait_for_earlier_kernels();
  if (!is_small) {
    gather_huge(map, n);
  } else if (has_packs) {
    gather_packs(map, n, grains);
  } else {
    // A thread follows a transposed input, so that the cache serves its neighbouring reads. Otherwise it takes a run of
    // the output, which it can store as packs, unless that would scatter too many of a warp's reads.
    gather_singly(map, n, apart ? apart : cost <= 1 ? 1 : 32);
  }
}
