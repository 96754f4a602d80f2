// Modules, their functions and their variables.
#include "stand_in.h"

static int loads;
static char refused_target[32];
static CUresult refusal;

static uint32_t crc32(const unsigned char* data, size_t size) {
  uint32_t crc = ~0u;
  for (size_t i = 0; i < size; i++) {
    crc ^= data[i];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
  }
  return ~crc;
}

static void log_module(const char* kind, CUmodule module) {
  begin(kind, module->context);
  field(",\"module\":%d,\"target\":\"%s\",\"checksum\":%u", module->id, module->target, module->checksum);
  end();
}

CUresult cuModuleLoadData(CUmodule* loaded, const void* image) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_capture_allows());  // As some CUDA 12 drivers do.
  struct CUmod_st module = {.context = current, .id = ++loads};
  CUresult result = read_header(&module, image);
  if (!result && strcmp(module.target, refused_target) == 0) result = refusal;
  if (result) {
    log_module("refuse", &module);
    return result;
  }
  module.image = memcpy(calloc(module.size + 1, 1), image, module.size);
  module.checksum = crc32(module.image, module.size);
  *loaded = memcpy(malloc(sizeof module), &module, sizeof module);
  log_module("load", *loaded);
  return CUDA_SUCCESS;
}

static CUresult check_module(CUmodule module) {
  return module && !module->unloaded && module->context == current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleUnload(CUmodule module) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_module(module));
  TRY(check_capture_allows());
  module->unloaded = true;
  for (Variable* variable = module->variables; variable; variable = variable->next) release(variable->data);
  log_module("unload", module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* found, CUmodule module, const char* name) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_module(module));
  // The driver has one object for a function, so an attribute set through one handle shows through the others.
  for (*found = module->functions; *found; *found = (*found)->next) {
    if (strcmp((*found)->name, name) == 0) return CUDA_SUCCESS;
  }
  struct CUfunc_st function = {.module = module, .name = strdup(name), .max_threads = 1024, .next = module->functions};
  if (!read_function(&function)) return CUDA_ERROR_NOT_FOUND;
  const int by_registers = warps_that_fit(&function) * 32;
  if (by_registers < function.max_threads) function.max_threads = by_registers;
  function.max_dynamic_shared = current->attributes[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] - function.shared;
  *found = module->functions = memcpy(malloc(sizeof function), &function, sizeof function);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  ENTER(NEEDS_CONTEXT);
  TRY(check_module(module));
  Variable* variable = module->variables;
  while (variable && strcmp(variable->name, name) != 0) variable = variable->next;
  if (!variable) {
    const size_t declared = variable_size(module, name);
    if (!declared) return CUDA_ERROR_NOT_FOUND;
    variable = malloc(sizeof *variable);
    *variable = (Variable){strdup(name), declared, allocate(current, declared), module->variables};
    module->variables = variable;
  }
  if (address) *address = (CUdeviceptr)variable->data;
  if (size) *size = variable->size;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  ENTER(NEEDS_INIT);
  if (!function || function->module->unloaded) return CUDA_ERROR_INVALID_HANDLE;
  if (attribute >= CU_FUNC_ATTRIBUTE_MAX) return CUDA_ERROR_INVALID_VALUE;
  const int values[CU_FUNC_ATTRIBUTE_MAX] = {
      [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = function->max_threads,
      [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = function->shared,
      [CU_FUNC_ATTRIBUTE_NUM_REGS] = function->registers,
      [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = function->module->cc,
      [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = function->max_dynamic_shared,
      [CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET] = function->cluster[0] != 0,
      [CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH] = function->cluster[0],
      [CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT] = function->cluster[1],
      [CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH] = function->cluster[2],
      [CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED] = function->large_clusters,
  };
  *value = values[attribute];
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER(NEEDS_INIT);
  if (!function || function->module->unloaded) return CUDA_ERROR_INVALID_HANDLE;
  CUcontext context = function->module->context;
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    const int limit = context->attributes[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN];
    if (value < 0 || value > limit - function->shared) return CUDA_ERROR_INVALID_VALUE;
    function->max_dynamic_shared = value;
  } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    function->large_clusters = value;
  } else if (attribute != CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  begin("attribute", context);
  field(",\"symbol\":\"%s\",\"attribute\":%d,\"value\":%d", function->name, attribute, value);
  end();
  return CUDA_SUCCESS;
}

CUresult stand_in_refuse(const char* target, CUresult result) {
  ENTER(NEEDS_NOTHING);
  snprintf(refused_target, sizeof refused_target, "%s", target);
  refusal = result;
  return CUDA_SUCCESS;
}
