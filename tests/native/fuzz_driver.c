/* A driver that touches every byte that it is given, checks what a real one would, and fails now and then. */
#include "driver.h"
#include "fuzz.h"

const rtcb_device fuzz_device = {
    .name = "a GPU", .major = 9, .sm_count = 132, .warp = 32, .max_threads = 1024, .max_block = {1024, 1024, 64},
    .max_grid = {INT32_MAX, 65535, 65535}, .default_shared = 48 << 10, .max_shared = 227 << 10, .cooperative = 1,
    .clusters = 1};
long kernels_started, scratch_held;
int capturing;
const rtcb_call *current_call;

static int outcome(void) { return one_in(40) ? 695 + below(30) : 0; }

static void touch(const void *start, size_t bytes) {
  static char sink[RTCB_MAX_BUFFER];
  EXPECT(bytes <= sizeof sink);
  memcpy(sink, start, bytes);
  __asm__ volatile("" : : "r"(sink) : "memory");
}

static int current_context(void **context) { *context = NULL; return one_in(8) ? outcome() : 0; }
static int synchronize(void) { return outcome(); }
static int stream_synchronize(void *stream) { return outcome(); }
static int stream_capturing(void *stream, int *status) { *status = capturing; return 0; }
static int stream_wait(void *stream, void *event, unsigned flags) { return outcome(); }
static int exchange_capture_mode(int *mode) { return 0; }
static int event_create(void **event, unsigned flags) { *event = event; return 0; }
static int event_record(void *event, void *stream) { return 0; }
static int event_record_as(void *event, void *stream, unsigned flags) { return outcome(); }
static int set_function_attribute(void *function, int attribute, int value) { EXPECT(value > 0); return outcome(); }
static int fill(uint64_t address, unsigned char byte, size_t bytes, void *stream) { return outcome(); }
static int copy_across(uint64_t to, uint64_t from, size_t bytes, void *stream) { return outcome(); }
static int copy_in(uint64_t to, const void *from, size_t bytes, void *stream) { touch(from, bytes); return outcome(); }
static int free_async(uint64_t address, void *stream) { EXPECT(address == 512 && scratch_held-- > 0); return 0; }

static int capture_info(void *stream, int *status, uint64_t *id, void **graph, void **nodes, size_t *count) {
  *id = (uint64_t)below(3);
  return 0;
}

static int allocate_async(uint64_t *address, size_t bytes, void *stream) {
  if (one_in(10)) return 2;
  scratch_held++;
  *address = 512;
  return 0;
}

static int module_variable(uint64_t *address, size_t *bytes, void *module, const char *symbol) {
  touch(symbol, strlen(symbol));
  *address = 1024;
  *bytes = (size_t)1 << below(20);
  return outcome();
}

static int blocks_per_sm(int *blocks, void *function, int threads, size_t shared) {
  EXPECT(threads >= 1 && threads <= fuzz_device.max_threads && shared <= (size_t)fuzz_device.max_shared);
  *blocks = below(8);
  return outcome();
}

static int active_clusters(int *clusters, void *function, const rtcb_launch_config *config) {
  touch(config->attributes, config->attribute_count * sizeof *config->attributes);
  *clusters = below(8);
  return outcome();
}

static int encode_tiled(void *map, int dtype, uint32_t rank, uint64_t address, const uint64_t *shape,
                        const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave, int swizzle,
                        int promotion, int filling) {
  touch(shape, rank * sizeof *shape);
  touch(strides, (rank - 1) * sizeof *strides);
  touch(box, rank * sizeof *box);
  touch(steps, rank * sizeof *steps);
  memset(map, 1, RTCB_TENSOR_MAP_BYTES);
  return outcome();
}

static int encode_im2col(void *map, int dtype, uint32_t rank, uint64_t address, const uint64_t *shape,
                         const uint64_t *strides, const int *lower, const int *upper, uint32_t channels, uint32_t pixels,
                         const uint32_t *steps, int interleave, int swizzle, int promotion, int filling) {
  touch(lower, (rank > 2 ? rank - 2 : 0) * sizeof *lower);
  touch(upper, (rank > 2 ? rank - 2 : 0) * sizeof *upper);
  return encode_tiled(map, dtype, rank, address, shape, strides, steps, steps, interleave, swizzle, promotion, filling);
}

static int launch_extended(const rtcb_launch_config *config, void *function, void **parameters, void **extra) {
  const rtcb_geometry *planned = &current_call->geometry;
  for (int axis = 0; axis < 3; axis++) {
    EXPECT(config->grid[axis] == planned->grid[axis] && config->block[axis] == planned->block[axis]);
    EXPECT(planned->grid[axis] >= 1 && planned->grid[axis] <= fuzz_device.max_grid[axis]);
    EXPECT(planned->block[axis] >= 1 && planned->block[axis] <= fuzz_device.max_block[axis]);
    EXPECT(planned->grid[axis] % planned->cluster[axis] == 0);
  }
  EXPECT(config->block[0] * config->block[1] * config->block[2] <= (unsigned)current_call->function->max_threads);
  EXPECT(config->shared == planned->shared);
  EXPECT(planned->shared + current_call->function->static_shared <= fuzz_device.max_shared);
  if (config->attribute_count) touch(config->attributes, config->attribute_count * sizeof *config->attributes);
  for (int i = 0; i < current_call->program->parameter_count; i++) touch(parameters[i], 1);
  kernels_started++;
  return outcome();
}

static int launch(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                  unsigned shared, void *stream, void **parameters, void **extra) {
  const rtcb_launch_config config = {.grid = {x, y, z}, .block = {width, height, depth}, .shared = shared};
  return launch_extended(&config, function, parameters, extra);
}

static int launch_cooperative(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                              unsigned depth, unsigned shared, void *stream, void **parameters) {
  return launch(function, x, y, z, width, height, depth, shared, stream, parameters, NULL);
}

void install_driver(void) {
#define HAS(name) .name = name
  rtcb_driver = (rtcb_driver_table){
      HAS(current_context), HAS(synchronize), HAS(stream_synchronize), HAS(stream_capturing), HAS(stream_wait),
      HAS(exchange_capture_mode), HAS(event_create), HAS(event_record), HAS(set_function_attribute), HAS(fill),
      HAS(copy_across), HAS(copy_in), HAS(free_async), HAS(allocate_async), HAS(module_variable), HAS(blocks_per_sm),
      HAS(active_clusters), HAS(encode_tiled), HAS(encode_im2col), HAS(launch_extended), HAS(launch),
      HAS(launch_cooperative), HAS(capture_info), HAS(event_record_as), .sync = one_in(4)};
}
