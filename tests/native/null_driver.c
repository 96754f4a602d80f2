/* A driver with one GPU of capability 9.0 that takes everything, does nothing and takes no lock.
 *
 * The stand-in's one lock would hide races from ThreadSanitizer, and its checks would slow a fuzzer. */
#include <stdint.h>
#include <string.h>

static char context, handle;

#define TAKES(name) int name() { return 0; }
TAKES(cuInit) TAKES(cuCtxPushCurrent_v2) TAKES(cuCtxPopCurrent_v2) TAKES(cuCtxSynchronize) TAKES(cuModuleUnload)
TAKES(cuFuncSetAttribute) TAKES(cuLaunchKernel) TAKES(cuLaunchCooperativeKernel) TAKES(cuLaunchKernelEx)
TAKES(cuTensorMapEncodeTiled) TAKES(cuTensorMapEncodeIm2col) TAKES(cuMemFree_v2) TAKES(cuMemFreeAsync)
TAKES(cuMemsetD8Async) TAKES(cuMemcpyHtoDAsync_v2) TAKES(cuMemcpyDtoHAsync_v2) TAKES(cuMemcpyDtoDAsync_v2)
TAKES(cuStreamSynchronize) TAKES(cuStreamWaitEvent) TAKES(cuStreamIsCapturing) TAKES(cuThreadExchangeStreamCaptureMode)
TAKES(cuEventRecord) TAKES(cuEventDestroy_v2)

#define GIVES(name, type, value) int name(type *out) { *out = value; return 0; }
GIVES(cuDriverGetVersion, int, 13090) GIVES(cuDeviceGetCount, int, 1) GIVES(cuDeviceGet, int, 0)
GIVES(cuCtxGetDevice, int, 0) GIVES(cuDevicePrimaryCtxRetain, void *, &context) GIVES(cuCtxGetCurrent, void *, &context)
GIVES(cuModuleLoadData, void *, &handle) GIVES(cuModuleGetFunction, void *, &handle) GIVES(cuEventCreate, void *, &handle)
GIVES(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 2) GIVES(cuOccupancyMaxActiveClusters, int, 8)
GIVES(cuMemAlloc_v2, uint64_t, 1ull << 40) GIVES(cuMemAllocAsync, uint64_t, 1ull << 40)

int cuDeviceGetName(char *name) { return !strcpy(name, "Null GPU"); }

int cuDeviceGetAttribute(int *value, int attribute) {
  static const int figures[128] = {[1] = 1024, [2] = 1024, [3] = 1024, [4] = 64, [5] = INT32_MAX, [6] = 65535, [7] = 65535,
                                   [8] = 48 << 10, [10] = 32, [16] = 10, [39] = 2048, [75] = 9, [95] = 1, [97] = 227 << 10,
                                   [120] = 1};
  *value = figures[attribute];
  return 0;
}

int cuFuncGetAttribute(int *value, int attribute) {
  *value = attribute == 0 ? 1024 : 0;
  return 0;
}

int cuModuleGetGlobal_v2(uint64_t *address, size_t *bytes) {
  *address = 1ull << 41;
  *bytes = 64;
  return 0;
}
