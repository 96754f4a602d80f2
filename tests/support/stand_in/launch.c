// Occupancy and launches.
#include "stand_in.h"

#define LIMIT(name) current->attributes[CU_DEVICE_ATTRIBUTE_##name]

typedef struct {
  unsigned grid[3], block[3], cluster[3], shared;
  bool cooperative, pdl;
  CUstream stream;
} Launch;

static void (*observer)(const char* entry);
static long launches;

static int least(int a, int b) { return a < b ? a : b; }

// Each quarter of a multiprocessor has 16,384 registers, and gives them to warps in units of 256.
int warps_that_fit(CUfunction function) {
  const int units = (function->registers * 32 + 255) / 256;
  return 16384 / (256 * (units ? units : 1)) * 4;
}

static int resident_blocks(CUfunction function, int threads, size_t dynamic_shared) {
  if (threads > function->max_threads || dynamic_shared > (size_t)function->max_dynamic_shared) return 0;
  const int warps = least(warps_that_fit(function), LIMIT(MAX_THREADS_PER_MULTIPROCESSOR) / 32);
  const int blocks = least(warps / ((threads + 31) / 32), LIMIT(MAX_BLOCKS_PER_MULTIPROCESSOR));
  const int bytes = function->shared + (int)dynamic_shared + LIMIT(RESERVED_SHARED_MEMORY_PER_BLOCK);
  const int shared = (bytes + 127) / 128 * 128;
  return shared ? least(blocks, LIMIT(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / shared) : blocks;
}

static CUresult check_function(CUfunction function) {
  const bool usable = function && !function->module->unloaded && function->module->context == current;
  return usable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult read_config(Launch* launch, const CUlaunchConfig* config) {
  *launch = (Launch){.grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                     .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                     .shared = config->sharedMemBytes,
                     .stream = config->hStream};
  for (const CUlaunchAttribute* at = config->attrs; at != config->attrs + config->numAttrs; at++) {
    if (at->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      memcpy(launch->cluster, &at->value.clusterDim, sizeof launch->cluster);
    } else if (at->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      launch->cooperative = at->value.cooperative;
    } else if (at->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      launch->pdl = at->value.programmaticStreamSerializationAllowed;
    } else if (at->id != CU_LAUNCH_ATTRIBUTE_IGNORE) {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

// Settles the cluster between the launch and the function's __cluster_dims__.
static CUresult settle_cluster(Launch* launch, CUfunction function) {
  if (function->cluster[0]) {
    if (launch->cluster[0] && memcmp(launch->cluster, function->cluster, sizeof launch->cluster) != 0) {
      return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    }
    memcpy(launch->cluster, function->cluster, sizeof launch->cluster);
  }
  if (!launch->cluster[0]) return CUDA_SUCCESS;
  if (!LIMIT(CLUSTER_LAUNCH)) return CUDA_ERROR_NOT_SUPPORTED;
  for (int axis = 0; axis < 3; axis++) {
    if (!launch->cluster[axis] || launch->grid[axis] % launch->cluster[axis]) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }
  const unsigned size = launch->cluster[0] * launch->cluster[1] * launch->cluster[2];
  return size <= (function->large_clusters ? 16u : 8u) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CLUSTER_SIZE;
}

static int threads_of(const Launch* launch) { return (int)(launch->block[0] * launch->block[1] * launch->block[2]); }

static CUresult check_launch(Launch* launch, CUfunction function) {
  TRY(current->fault);
  TRY(check_function(function));
  TRY(check_stream(launch->stream));
  for (int axis = 0; axis < 3; axis++) {
    const unsigned grid = launch->grid[axis], block = launch->block[axis];
    if (!grid || grid > (unsigned)(&LIMIT(MAX_GRID_DIM_X))[axis]) return CUDA_ERROR_INVALID_VALUE;
    if (!block || block > (unsigned)(&LIMIT(MAX_BLOCK_DIM_X))[axis]) return CUDA_ERROR_INVALID_VALUE;
  }
  if (threads_of(launch) > LIMIT(MAX_THREADS_PER_BLOCK)) return CUDA_ERROR_INVALID_VALUE;
  if (threads_of(launch) > function->max_threads) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (launch->shared > (unsigned)function->max_dynamic_shared) return CUDA_ERROR_INVALID_VALUE;
  TRY(settle_cluster(launch, function));
  if (!launch->cooperative) return CUDA_SUCCESS;
  if (!LIMIT(COOPERATIVE_LAUNCH)) return CUDA_ERROR_NOT_SUPPORTED;
  const int fit = resident_blocks(function, threads_of(launch), launch->shared) * LIMIT(MULTIPROCESSOR_COUNT);
  const uint64_t needed = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
  return needed <= (uint64_t)fit ? CUDA_SUCCESS : CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
}

static void hex_field(const unsigned char* data, size_t size) {
  field("\"");
  for (size_t i = 0; i < size; i++) field("%02x", data[i]);
  field("\"");
}

static const char* log_launch(const Launch* launch, CUfunction function, void** parameters) {
  CUmodule module = function->module;
  begin("launch", current);
  stream_fields(launch->stream);
  field(",\"symbol\":\"%s\",\"module\":%d", function->name, module->id);
  field(",\"target\":\"%s\",\"checksum\":%u,\"shared\":%u", module->target, module->checksum, launch->shared);
  field(",\"cooperative\":%s,\"pdl\":%s", launch->cooperative ? "true" : "false", launch->pdl ? "true" : "false");
  list_field("grid", launch->grid, 3, 4);
  list_field("block", launch->block, 3, 4);
  list_field("cluster", launch->cluster, launch->cluster[0] ? 3 : 0, 4);
  field(",\"parameters\":[");
  for (int i = 0; i < function->count; i++) {
    field("%s", i ? "," : "");
    hex_field(parameters[i], (size_t)function->sizes[i]);
  }
  field("],\"variables\":{");
  for (const Variable* variable = module->variables; variable; variable = variable->next) {
    field("%s\"%s\":", variable == module->variables ? "" : ",", variable->name);
    hex_field(variable->data, variable->size < 1024 ? variable->size : 1024);
  }
  field("}");
  return end();
}

static CUresult accept(const CUlaunchConfig* config, CUfunction function, void** parameters, const char** entry) {
  ENTER_AS("cuLaunchKernel", NEEDS_CONTEXT);
  Launch launch;
  TRY(read_config(&launch, config));
  TRY(check_launch(&launch, function));
  if (function->count && !parameters) return CUDA_ERROR_INVALID_VALUE;
  launches++;
  *entry = log_launch(&launch, function, parameters);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void** extra) {
  const char* entry;
  if (extra) return CUDA_ERROR_NOT_SUPPORTED;
  TRY(accept(config, function, parameters, &entry));
  if (observer && entry) observer(entry);  // Without the lock, since it runs Python.
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void** parameters, void** extra) {
  const CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared, stream, NULL, 0};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                   unsigned bz, unsigned shared, CUstream stream, void** parameters) {
  CUlaunchAttribute cooperative = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  const CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared, stream, &cooperative, 1};
  return cuLaunchKernelEx(&config, function, parameters, NULL);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads, size_t shared) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_function(function));
  if (threads <= 0) return CUDA_ERROR_INVALID_VALUE;
  *blocks = resident_blocks(function, threads, shared);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function, const CUlaunchConfig* config) {
  ENTER(NEEDS_CONTEXT);
  Launch launch;
  TRY(check_function(function));
  TRY(read_config(&launch, config));
  TRY(settle_cluster(&launch, function));
  if (!launch.cluster[0]) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  if (!threads_of(&launch) || !launch.grid[0] || !launch.grid[1] || !launch.grid[2]) return CUDA_ERROR_INVALID_VALUE;
  // A cluster takes one block on each of several multiprocessors, so some may be left over.
  const int size = (int)(launch.cluster[0] * launch.cluster[1] * launch.cluster[2]);
  *clusters = LIMIT(MULTIPROCESSOR_COUNT) / size * resident_blocks(function, threads_of(&launch), launch.shared);
  return CUDA_SUCCESS;
}

void stand_in_observe(void (*function)(const char* entry)) { observer = function; }

long stand_in_launches(void) { return launches; }
