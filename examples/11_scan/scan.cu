// A running sum over a whole array, in tiles of one element a thread. TILE is defined by the spec.

// Returns the sum of the values of this thread and of all before it in the block.
template <class T>
__device__ T running_sum(T value) {
  __shared__ T warp_totals[TILE / 32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = __shfl_up_sync(0xffffffff, value, distance);
    if (lane >= distance) value += earlier;
  }
  __syncthreads();  // A caller's loop may still be reading the last totals.
  if (lane == 31) warp_totals[warp] = value;
  __syncthreads();
  for (int before = 0; before < warp; before++) value += warp_totals[before];
  return value;
}

template <class T>
__global__ void tile_totals(const T* x, T* totals, long long n) {
  const long long i = blockIdx.x * (long long)TILE + threadIdx.x;
  const T sum = running_sum(i < n ? x[i] : T(0));
  if (threadIdx.x == TILE - 1) totals[blockIdx.x] = sum;
}

// One block walks over all the totals, and leaves their running sum in place.
template <class T>
__global__ void scan_totals(T* totals, long long tiles) {
  __shared__ T carried;
  T carry = 0;
  for (long long start = 0; start < tiles; start += TILE) {
    const long long i = start + threadIdx.x;
    const T sum = carry + running_sum(i < tiles ? totals[i] : T(0));
    if (i < tiles) totals[i] = sum;
    if (threadIdx.x == TILE - 1) carried = sum;
    __syncthreads();
    carry = carried;
  }
}

// The first tile reads no total, so `totals` may be null where there is only one.
template <class T>
__global__ void scan_tiles(const T* x, const T* totals, T* y, long long n) {
  const long long i = blockIdx.x * (long long)TILE + threadIdx.x;
  const T sum = running_sum(i < n ? x[i] : T(0));
  if (i < n) y[i] = blockIdx.x ? totals[blockIdx.x - 1] + sum : sum;
}
