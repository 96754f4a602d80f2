// Tensor maps: the rules that cuda.h lists. A descriptor is its number in the log, sixteen times over.
#include "stand_in.h"

#define REQUIRE(rule) \
  if (!(rule)) return CUDA_ERROR_INVALID_VALUE

typedef struct {
  CUtensorMapDataType type;
  cuuint32_t rank;
  void* address;
  const cuuint64_t *shape, *strides;
  const cuuint32_t* element_strides;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion l2_promotion;
  CUtensorMapFloatOOBfill fill;
} Tensor;

static const struct {
  const char* name;
  unsigned size;
} TYPES[] = {
    [CU_TENSOR_MAP_DATA_TYPE_UINT8] = {"uint8", 1},     [CU_TENSOR_MAP_DATA_TYPE_UINT16] = {"uint16", 2},
    [CU_TENSOR_MAP_DATA_TYPE_UINT32] = {"uint32", 4},   [CU_TENSOR_MAP_DATA_TYPE_INT32] = {"int32", 4},
    [CU_TENSOR_MAP_DATA_TYPE_UINT64] = {"uint64", 8},   [CU_TENSOR_MAP_DATA_TYPE_INT64] = {"int64", 8},
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT16] = {"float16", 2}, [CU_TENSOR_MAP_DATA_TYPE_FLOAT32] = {"float32", 4},
    [CU_TENSOR_MAP_DATA_TYPE_FLOAT64] = {"float64", 8}, [CU_TENSOR_MAP_DATA_TYPE_BFLOAT16] = {"bfloat16", 2},
};

static uint64_t encoded;

static int swizzle_bytes(const Tensor* tensor) { return tensor->swizzle ? 16 << tensor->swizzle : 0; }

// `inner` is the number of elements that a copy takes along the innermost dimension.
static CUresult check(const CUtensorMap* map, const Tensor* tensor, cuuint32_t inner) {
  const unsigned alignment = tensor->interleave == CU_TENSOR_MAP_INTERLEAVE_32B ? 32 : 16;
  if (!current->attributes[CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED]) return CUDA_ERROR_NOT_SUPPORTED;
  REQUIRE((uintptr_t)map % 64 == 0 && tensor->address && (uintptr_t)tensor->address % alignment == 0);
  REQUIRE(tensor->type < sizeof TYPES / sizeof *TYPES);
  REQUIRE(tensor->rank >= (tensor->interleave ? 3 : 1) && tensor->rank <= 5);
  REQUIRE(tensor->interleave <= CU_TENSOR_MAP_INTERLEAVE_32B && tensor->swizzle <= CU_TENSOR_MAP_SWIZZLE_128B);
  REQUIRE(tensor->l2_promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  REQUIRE(!tensor->fill || (tensor->fill == 1 && strstr(TYPES[tensor->type].name, "float")));
  REQUIRE(alignment == 16 || tensor->swizzle == CU_TENSOR_MAP_SWIZZLE_32B);
  for (cuuint32_t i = 0; i < tensor->rank; i++) {
    REQUIRE(tensor->shape[i] >= 1 && tensor->shape[i] <= 1ull << 32);
    REQUIRE(tensor->element_strides[i] >= 1 && tensor->element_strides[i] <= 8);
    REQUIRE(i == 0 || (tensor->strides[i - 1] % alignment == 0 && tensor->strides[i - 1] < 1ull << 40));
  }
  const int inner_bytes = (int)(inner * TYPES[tensor->type].size);
  REQUIRE(tensor->interleave || (inner_bytes % 16 == 0 && (!tensor->swizzle || inner_bytes <= swizzle_bytes(tensor))));
  return CUDA_SUCCESS;
}

static void begin_map(CUtensorMap* map, const Tensor* tensor) {
  encoded++;
  for (int i = 0; i < CU_TENSOR_MAP_NUM_QWORDS; i++) map->opaque[i] = encoded;
  // Drivers up to 13.1 set this bit even for a tensor of under 128 KiB, and Blackwell then reads out of bounds.
  if (driver_version <= 13010) map->opaque[1] |= 1u << 21;
  begin("tensormap", current);
  field(",\"number\":%zu,\"address\":%zu", (size_t)encoded, (size_t)tensor->address);
  field(",\"dtype\":\"%s\",\"swizzle\":%d", TYPES[tensor->type].name, swizzle_bytes(tensor));
  field(",\"interleave\":%d,\"fill_nan\":%s", 16 * tensor->interleave, tensor->fill ? "true" : "false");
  field(",\"l2_promotion\":%d", tensor->l2_promotion ? 32 << tensor->l2_promotion : 0);
  list_field("shape", tensor->shape, (int)tensor->rank, 8);
  list_field("strides", tensor->strides, (int)tensor->rank - 1, 8);
  list_field("element_strides", tensor->element_strides, (int)tensor->rank, 4);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion l2, CUtensorMapFloatOOBfill fill) {
  ENTER(NEEDS_CONTEXT);
  const Tensor tensor = {type, rank, address, shape, strides, element_strides, interleave, swizzle, l2, fill};
  TRY(check(map, &tensor, box[0]));
  for (cuuint32_t i = 0; i < rank; i++) REQUIRE(box[i] >= 1 && box[i] <= 256);
  begin_map(map, &tensor);
  list_field("box", box, (int)rank, 4);
  end();
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* shape, const cuuint64_t* strides, const int* lower, const int* upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* element_strides,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion l2, CUtensorMapFloatOOBfill fill) {
  ENTER(NEEDS_CONTEXT);
  const Tensor tensor = {type, rank, address, shape, strides, element_strides, interleave, swizzle, l2, fill};
  TRY(check(map, &tensor, channels));
  REQUIRE(rank >= 3 && channels >= 1 && channels <= 256 && pixels >= 1 && pixels <= 1024);
  const int bound = rank == 3 ? 32768 : rank == 4 ? 128 : 16;
  for (cuuint32_t i = 0; i < rank - 2; i++) {
    REQUIRE(lower[i] >= -bound && lower[i] < bound && upper[i] >= -bound && upper[i] < bound);
    REQUIRE((int64_t)shape[i + 1] + upper[i] - lower[i] > 0);
  }
  begin_map(map, &tensor);
  list_field("lower", lower, (int)rank - 2, 4);
  list_field("upper", upper, (int)rank - 2, 4);
  field(",\"channels\":%u,\"pixels\":%u", channels, pixels);
  end();
  return CUDA_SUCCESS;
}
