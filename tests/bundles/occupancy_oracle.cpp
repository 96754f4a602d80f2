// Answers questions about occupancy with NVIDIA's own calculator, one for each line of standard input.
#include <cstdio>

#include "cuda_occupancy.h"

int main() {
  int cc, threads, shared_kib, block_shared_kib, block_registers, registers, shared, block, barriers, bounds;
  while (std::scanf("%d %d %d %d %d %d %d %d %d %d", &cc, &threads, &shared_kib, &block_shared_kib, &block_registers,
                    &registers, &shared, &block, &barriers, &bounds) == 10) {
    cudaOccDeviceProp device;
    device.computeMajor = cc / 10;
    device.computeMinor = cc % 10;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = threads;
    device.regsPerBlock = block_registers;
    device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.sharedMemPerBlock = 48 * 1024;
    device.sharedMemPerMultiprocessor = shared_kib * 1024;
    device.sharedMemPerBlockOptin = block_shared_kib * 1024;
    device.reservedSharedMemPerBlock = cc >= 80 ? 1024 : 0;
    device.numSms = 1;

    cudaOccFuncAttributes function;
    function.maxThreadsPerBlock = bounds;
    function.numRegs = registers;
    function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    function.maxDynamicSharedSizeBytes = shared;
    function.numBlockBarriers = barriers;

    cudaOccDeviceState state;
    cudaOccResult result, bare;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function, &state, block, shared)) {
      std::puts("unknown");
      continue;
    }
    int grid = 0, best = 0, largest = 1024 + 32;
    cudaOccMaxPotentialOccupancyBlockSize(&grid, &best, &device, &function, &state, shared);
    do {
      largest -= 32;
      cudaOccMaxActiveBlocksPerMultiprocessor(&bare, &device, &function, &state, largest, 0);
    } while (!bare.activeBlocksPerMultiprocessor && largest > 32);
    std::printf("%d %u %d %d\n", result.activeBlocksPerMultiprocessor, result.limitingFactors, best, largest);
  }
}
