// The shape and strides of any view of an array, for an argument declared as `lx: layout := x`.
#pragma once

namespace rtcbuild {

// The launcher fills this in, so its fields are part of the bundle format.
// An array of more than 8 dimensions has its adjacent dimensions merged where their strides allow.
struct Layout {
  static constexpr int max_rank = 8;

  int rank;
  int contiguous;              // Nonzero when offset(i) == i.
  long long size;              // The number of elements.
  long long shape[max_rank];
  long long stride[max_rank];  // In elements. Zero for a broadcast dimension; it can be negative.
  unsigned long long multiplier[max_rank];
  unsigned char shift[max_rank];

  // index / shape[dim] without a division, for any index that is not negative.
  __device__ long long divide(long long index, int dim) const {
    const unsigned long long n = index;
    return (__umul64hi(n, multiplier[dim]) + n) >> shift[dim];
  }

  // Where the index-th element, counted in row-major order, lies: x[lx.offset(i)].
  __device__ long long offset(long long index) const {
    if (contiguous) return index;
    return size <= 0x7fffffff ? walk(unsigned(index)) : walk(index);
  }

 private:
  // The multiplier for 32-bit indices is the high half of the one for 64, rounded up.
  __device__ unsigned divide32(unsigned index, int dim) const {
    return (__umulhi(index, unsigned(multiplier[dim] >> 32) + 1) + index) >> shift[dim];
  }

  template <class Index>
  __device__ long long walk(Index index) const {
    long long at = 0;
    // Unrolled, because a subscript that is not a constant would copy the struct to the stack.
#pragma unroll
    for (int dim = max_rank - 1; dim > 0; --dim) {
      if (dim < rank) {
        const Index outer = sizeof(Index) == 4 ? Index(divide32(unsigned(index), dim)) : Index(divide(index, dim));
        at += (index - outer * Index(shape[dim])) * stride[dim];
        index = outer;
      }
    }
    return at + index * stride[0];
  }
};

}  // namespace rtcbuild
