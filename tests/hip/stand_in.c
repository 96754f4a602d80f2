/* A stand-in for libamdhip64, compiled against HIP's own header. It runs no kernel: it checks and logs what it is given.
 *
 * Device 0 is a gfx942 and device 1 a gfx90a. Device memory is the host's.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The machine is the low byte of a code object's e_flags, as LLVM's AMDGPU guide lists them. */
static const struct { const char *name; int machine, units; } devices[] = {
    {"gfx942:sramecc+:xnack-", 0x4c, 304}, {"gfx90a:sramecc+:xnack-", 0x3f, 104}};
enum { DEVICES = 2, MOST_BLOCKS = 256 };

struct ihipModule_t { int device; size_t bytes; char *image; char variable[64]; };
struct ihipModuleSymbol_t { hipModule_t module; char *name; };

static __thread int current;
static struct { char *start; size_t bytes; int device; } blocks[MOST_BLOCKS];
static int block_count, parameter_sizes[16];

static void note(const char *format, ...) {
  FILE *log = fopen(getenv("STAND_IN_LOG"), "a");
  va_list values;
  va_start(values, format);
  vfprintf(log, format, values);
  va_end(values);
  fclose(log);
}

static int device_of(const void *address, size_t bytes) {
  for (int i = 0; i < block_count; i++) {
    const size_t offset = (size_t)((const char *)address - blocks[i].start);
    if (offset < blocks[i].bytes && bytes <= blocks[i].bytes - offset) return blocks[i].device;
  }
  return -1;
}

static hipError_t remember(void *start, size_t bytes, int device) {
  if (block_count == MOST_BLOCKS) return hipErrorOutOfMemory;
  blocks[block_count].start = start, blocks[block_count].bytes = bytes, blocks[block_count++].device = device;
  return hipSuccess;
}

/* For tests. */

int stand_in_allocate(void **address, int device, size_t bytes) {
  return remember(*address = memset(aligned_alloc(256, (bytes + 255) & ~255ul), 0xcd, bytes), bytes, device);
}
int stand_in_check_memory(const void *address, size_t bytes) { return device_of(address, bytes) < 0; }
int stand_in_parameter_size(int position, int bytes) { parameter_sizes[position] = bytes; return 0; }

/* Devices */

hipError_t hipInit(unsigned flags) { return flags ? hipErrorInvalidValue : hipSuccess; }
hipError_t hipDriverGetVersion(int *version) { *version = HIP_VERSION; return hipSuccess; }
hipError_t hipGetDeviceCount(int *count) { *count = DEVICES; return hipSuccess; }
hipError_t hipDeviceGet(hipDevice_t *device, int index) { *device = index; return hipSuccess; }
hipError_t hipGetDevice(int *index) { *index = current; return hipSuccess; }
hipError_t hipSetDevice(int index) { current = index; return hipSuccess; }
hipError_t hipDeviceSynchronize(void) { return hipSuccess; }

hipError_t hipDeviceGetName(char *name, int length, hipDevice_t device) {
  snprintf(name, length, "AMD stand-in %d", device);
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int index) {
  memset(properties, 'x', sizeof *properties);
  strcpy(properties->gcnArchName, devices[index].name);
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
  switch (attribute) {
    case hipDeviceAttributeComputeCapabilityMajor: *value = 9; break;
    case hipDeviceAttributeComputeCapabilityMinor: *value = device ? 0 : 4; break;
    case hipDeviceAttributeMultiprocessorCount: *value = devices[device].units; break;
    case hipDeviceAttributeWarpSize: *value = 64; break;
    case hipDeviceAttributeMaxThreadsPerMultiProcessor: *value = 2048; break;
    case hipDeviceAttributeMaxThreadsPerBlock: case hipDeviceAttributeMaxBlockDimX:
    case hipDeviceAttributeMaxBlockDimY: case hipDeviceAttributeMaxBlockDimZ: *value = 1024; break;
    case hipDeviceAttributeMaxGridDimX: *value = INT32_MAX; break;
    case hipDeviceAttributeMaxGridDimY: case hipDeviceAttributeMaxGridDimZ: *value = 65536; break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = 64 << 10; break;
    case hipDeviceAttributeCooperativeLaunch: *value = 1; break;
    case hipDeviceAttributeL2CacheSize: *value = 4 << 20; break;
    default: return hipErrorInvalidValue;
  }
  return hipSuccess;
}

/* Modules and launches */

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  const Elf64_Ehdr *elf = image;
  if (memcmp(image, ELFMAG, SELFMAG) || elf->e_machine != EM_AMDGPU) return hipErrorInvalidImage;
  if ((int)(elf->e_flags & 0xff) != devices[current].machine) return hipErrorNoBinaryForGpu;
  const size_t bytes = elf->e_shoff + elf->e_shnum * elf->e_shentsize;
  *module = malloc(sizeof **module);
  **module = (struct ihipModule_t){current, bytes, memcpy(malloc(bytes), image, bytes), {0}};
  return remember((*module)->variable, sizeof (*module)->variable, current);
}

hipError_t hipModuleUnload(hipModule_t module) { note("{\"kind\": \"unload\"}\n"); return hipSuccess; }

static int has_symbol(hipModule_t module, const char *name, const char *suffix) {
  char symbol[1024];
  return memmem(module->image, module->bytes, symbol, snprintf(symbol, sizeof symbol, "%s%s", name, suffix) + 1) != NULL;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  if (!has_symbol(module, name, ".kd")) return hipErrorNotFound;
  *function = malloc(sizeof **function);
  **function = (struct ihipModuleSymbol_t){module, strdup(name)};
  return hipSuccess;
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *bytes, hipModule_t module, const char *name) {
  *address = module->variable;
  *bytes = sizeof module->variable;
  return has_symbol(module, name, "") ? hipSuccess : hipErrorNotFound;
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t function) {
  switch (attribute) {
    case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; return hipSuccess;
    case HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = 0; return hipSuccess;
    case HIP_FUNC_ATTRIBUTE_NUM_REGS: *value = 8; return hipSuccess;
    default: return hipErrorInvalidValue;
  }
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *count, hipFunction_t function, int threads,
                                                              size_t shared) {
  *count = 2048 / ((threads + 63) & ~63);
  return hipSuccess;
}

static void note_bytes(const char *before, const unsigned char *bytes, int count) {
  note("%s\"", before);
  for (int i = 0; i < count; i++) note("%02x", bytes[i]);
  note("\"");
}

#define GEOMETRY unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth, unsigned shared

static hipError_t launch(hipFunction_t function, GEOMETRY, hipStream_t stream, void **parameters, int cooperative) {
  if (function->module->device != current) return hipErrorInvalidDevice;
  if ((uint64_t)x * width > UINT32_MAX || shared > 64 << 10) return hipErrorInvalidValue;
  note("{\"kind\": \"launch\", \"device\": %d, \"stream\": %zu, \"symbol\": \"%s\", \"grid\": [%u, %u, %u], "
       "\"block\": [%u, %u, %u], \"shared\": %u, \"cooperative\": %d, \"parameters\": [",
       current, (size_t)stream, function->name, x, y, z, width, height, depth, shared, cooperative);
  for (int i = 0; parameter_sizes[i]; i++) note_bytes(i ? ", " : "", parameters[i], parameter_sizes[i]);
  note_bytes("], \"variables\": {\"any\": ", (unsigned char *)function->module->variable, 64);
  note("}}\n");
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, GEOMETRY, hipStream_t stream, void **parameters, void **extra) {
  return extra ? hipErrorInvalidValue : launch(function, x, y, z, width, height, depth, shared, stream, parameters, 0);
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, GEOMETRY, hipStream_t stream, void **parameters) {
  return launch(function, x, y, z, width, height, depth, shared, stream, parameters, 1);
}

/* Memory */

hipError_t hipMalloc(void **address, size_t bytes) { return stand_in_allocate(address, current, bytes); }
hipError_t hipMallocAsync(void **address, size_t bytes, hipStream_t stream) { return hipMalloc(address, bytes); }

hipError_t hipFree(void *address) {
  note("{\"kind\": \"free\", \"address\": %zu}\n", (size_t)address);
  return device_of(address, 1) < 0 ? hipErrorInvalidValue : hipSuccess;
}
hipError_t hipFreeAsync(void *address, hipStream_t stream) { return hipFree(address); }

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute, hipDeviceptr_t address) {
  if (attribute != HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL || device_of(address, 1) < 0) return hipErrorInvalidValue;
  *(int *)value = device_of(address, 1);
  return hipSuccess;
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char byte, size_t bytes, hipStream_t stream) {
  return device_of(to, bytes) < 0 ? hipErrorInvalidValue : (memset(to, byte, bytes), hipSuccess);
}

static hipError_t copy(void *to, const void *from, size_t bytes, const void *on_device) {
  return device_of(on_device, bytes) < 0 ? hipErrorInvalidValue : (memcpy(to, from, bytes), hipSuccess);
}

#if HIP_VERSION_MAJOR >= 7
typedef const void *host_source;
#else
typedef void *host_source;
#endif
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, host_source from, size_t n, hipStream_t s) { return copy(to, from, n, to); }
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t n, hipStream_t s) { return copy(to, from, n, from); }
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t n, hipStream_t s) { return copy(to, from, n, to); }

/* Streams and events. All work is done at once, so there is nothing to wait for. */

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) { *stream = malloc(1); return hipSuccess; }
hipError_t hipStreamDestroy(hipStream_t stream) { free(stream); return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t stream) { return hipSuccess; }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) { return hipSuccess; }
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) { return hipSuccess; }
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) { *event = malloc(1); return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return hipSuccess; }
hipError_t hipEventQuery(hipEvent_t event) { return hipSuccess; }
hipError_t hipEventDestroy(hipEvent_t event) { free(event); return hipSuccess; }

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
  *status = hipStreamCaptureStatusNone;
  return hipSuccess;
}
