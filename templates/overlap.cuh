// Lets a kernel launched with `pdl: true` start while the one before it ends, which saves about a microsecond.
#pragma once

// Until this returns, a thread may compute but must not touch global memory. So no pointer here is __restrict__:
// the compiler would be free to move a load through it above the wait.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
