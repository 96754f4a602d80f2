// Copies from global to shared memory by the Tensor Memory Accelerator, and the barrier that says they are done.
#pragma once

#include <cuda.h>

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

struct Barrier {
  unsigned long long state;

  // One thread calls this, and then the block synchronises.
  __device__ void init() {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(this)) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  // The current phase ends when copies have delivered this many bytes.
  __device__ void expect(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // A wrong byte count would wait for ever, so after some seconds this fails the launch instead.
  __device__ void wait(unsigned phase) {
    const long long deadline = clock64() + (1ll << 33);
    for (unsigned done = 0; !done;) {
      if (clock64() > deadline) __trap();
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(shared_address(this)), "r"(phase % 2)
                   : "memory");
    }
  }
};

// What lies outside the array arrives as zero.
__device__ inline void load_tile(void* to, const CUtensorMap& map, int row, int col, Barrier& barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(shared_address(to)), "l"(&map), "r"(col), "r"(row), "r"(shared_address(&barrier))
               : "memory");
}

// Takes the tap (dy, dx) of successive windows, the first of which has its corner at (y, x) in image n.
__device__ inline void load_pixels(void* to, const CUtensorMap& map, int n, int y, int x, unsigned short dy,
                                   unsigned short dx, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};"
      :
      : "r"(shared_address(to)), "l"(&map), "r"(0), "r"(x), "r"(y), "r"(n), "r"(shared_address(&barrier)), "h"(dx),
        "h"(dy)
      : "memory");
}
