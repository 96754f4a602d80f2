/* The launcher's core: checks a call, chooses a variant and launches it. It needs no Python and no CUDA header.
 *
 * A host (the Python binding, or exported C) fills an rtcb_call with arguments and then calls, in order:
 *   rtcb_select   the checks that all variants share, and the keys of the group that the call falls in
 *   rtcb_choose   the group's first variant that accepts the call; plans outputs, grid and parameters
 *   (the host allocates each slot that has RTCB_PLANNED and not RTCB_SCRATCH)
 *   rtcb_launch
 * A function that returns a status other than RTCB_OK has written why into the message that it was given.
 */
#ifndef RTCB_H
#define RTCB_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

enum {
  RTCB_MAX_SLOTS = 256,
  RTCB_MAX_KEYS = 32,
  RTCB_MAX_REGISTERS = 4096,
  RTCB_MAX_PARAMETERS = 1024,
  RTCB_MAX_BUFFER = 128 * 1024, /* Parameters, then what is staged for variables and tensor maps. */
  RTCB_MAX_RANK = 64,
  RTCB_MAX_DEVICES = 64,
  RTCB_ARENA = 1024, /* Sizes and strides that a call can hold for its host. */
  RTCB_MESSAGE = 1024,
  RTCB_BUFFER_ALIGN = 128, /* What a tensor map asks for. */
};

typedef enum {
  RTCB_OK,
  RTCB_BAD_ARGUMENT,
  RTCB_BAD_LAUNCH,
  RTCB_BAD_DRIVER,
  RTCB_BAD_BUNDLE,
  RTCB_NO_IMAGE,
  RTCB_HOST_FAILED, /* A callback failed, and the host knows why. */
  RTCB_DECLINED,    /* A variant's `when` is false. */
  RTCB_UNFIT,       /* A variant breaks a limit of the device. */
  RTCB_NEEDS_IMAGE, /* A variant accepts the call so far, and cannot go on until its image is loaded. */
} rtcb_status;

/* In the order of dtypes.py. */
typedef enum {
  RTCB_BOOL, RTCB_INT8, RTCB_INT16, RTCB_INT32, RTCB_INT64, RTCB_UINT8, RTCB_UINT16, RTCB_UINT32, RTCB_UINT64,
  RTCB_FLOAT16, RTCB_BFLOAT16, RTCB_FLOAT32, RTCB_FLOAT64, RTCB_COMPLEX64, RTCB_COMPLEX128,
  RTCB_FLOAT8_E4M3FN, RTCB_FLOAT8_E5M2, RTCB_DTYPES
} rtcb_dtype;

extern const uint8_t rtcb_dtype_sizes[RTCB_DTYPES];
extern const char *const rtcb_dtype_names[RTCB_DTYPES];

/* Bits, so that a program tests for several at once. */
typedef enum {
  RTCB_ABSENT = 1,
  RTCB_ARRAY = 2,
  RTCB_INTEGER = 4,
  RTCB_UNSIGNED = 8, /* 2**63 or more, with its bits in `integer`. */
  RTCB_HUGE = 16,    /* An integer of more than 64 bits, rounded into `real`. */
  RTCB_REAL = 32,
  RTCB_COMPLEX = 64,
  RTCB_BYTES = 128,
  RTCB_WANTED = 256, /* An optional output that the caller asks to have allocated. */
} rtcb_kind;

enum { RTCB_READ_ONLY = 1, RTCB_DENSE = 2, RTCB_PLANNED = 4, RTCB_SCRATCH = 8 };

typedef struct {
  uint16_t kind;
  uint16_t planned_from; /* The kind before a variant planned this array. */
  uint8_t dtype, flags;
  int16_t rank;
  union {
    int64_t integer;
    struct { double real, imaginary; };
    struct {
      uint64_t address; /* On the device for an array, and on the host for bytes. */
      int64_t count;    /* Elements or bytes. */
      const int64_t *shape, *strides; /* Strides are in elements, and are not read when the array is dense. */
    };
  };
} rtcb_value;

/* Makes `value` an array. `strides` may be NULL for a contiguous one. Returns 0 if it is not a possible array. */
int rtcb_set_array(rtcb_value *value, uint64_t address, int dtype, int rank, const int64_t *shape,
                   const int64_t *strides);

/* Programs */

typedef struct { int32_t op, a, b, c, d, text; } rtcb_instruction;

typedef struct {
  const int64_t *constants;
  const rtcb_instruction *code;
  const char *const *texts;  /* Messages, with placeholders that message.c fills. */
  const int32_t *parameters; /* Each kernel parameter's offset into the buffer. */
  int32_t constant_count, length, text_count, parameter_count, buffer_bytes;
} rtcb_program;

/* Returns NULL if running the program stays within its own memory, whatever the arguments; otherwise what is wrong.
 * That its parameters are the image's is a matter of trust, as the image itself is. */
const char *rtcb_validate(const rtcb_program *program, int slot_count, int is_select);

/* Devices and loaded code */

typedef struct {
  int index, handle;
  void *context;
  char name[256];
  char architecture[32]; /* "gfx942"; empty for NVIDIA. */
  int major, minor, sm_count, warp, max_threads, max_block[3], max_grid[3];
  int default_shared, max_shared; /* Bytes a block can have without asking, and at most. */
  int cooperative, clusters;
} rtcb_device;

typedef struct {
  const rtcb_device *device;
  void *handle;
  int captured; /* A graph may replay its code at any time, so it must stay loaded. */
  /* A module's variables serve one launch at a time. */
  pthread_mutex_t variables_lock;
  void *variables_event;
} rtcb_module;

typedef struct {
  rtcb_module *module;
  void *handle;
  int registers, max_threads, static_shared, cluster[3];
  pthread_mutex_t lock; /* For what follows, which remembers the driver's answers. */
  int64_t allowed_shared, auto_shared, active_key[3];
  int large_clusters, auto_threads, active_blocks;
} rtcb_function;

/* Opens the driver on first use: RTCBUILD_DRIVER, else NVIDIA's, else AMD's. */
rtcb_status rtcb_open_driver(char *message);
int rtcb_driver_version(void); /* 13000 for CUDA 13.0. */
int rtcb_device_count(void);
/* An index of -1 means the device of the thread's current context, or else the first. */
rtcb_status rtcb_open_device(int index, const rtcb_device **device, char *message);

/* Returns RTCB_NO_IMAGE when the driver refuses this image but may take another. PTX must end with a zero byte. */
rtcb_status rtcb_load_module(rtcb_module *module, const rtcb_device *device, const void *image, char *message);
/* Waits for the device's work first. A captured module stays. */
void rtcb_unload_module(rtcb_module *module);
rtcb_status rtcb_find_function(rtcb_function *function, rtcb_module *module, const char *symbol, char *message);

/* Calls */

enum { RTCB_COOPERATIVE = 1, RTCB_PDL = 2 };
enum { RTCB_GRID = 1, RTCB_BLOCK = 2, RTCB_SHARED = 4, RTCB_CLUSTER = 8 };

typedef struct { int64_t grid[3], block[3], cluster[3], shared; } rtcb_geometry;

typedef struct {
  /* From the host. */
  const rtcb_device *device;
  void *stream;
  int slot_count, arena_used;
  int overrides; /* Which parts of `geometry` the caller gave. */
  rtcb_geometry geometry;
  /* From rtcb_select: the choice on each axis, 0 on a tune axis that is free; and the sizes that tuning goes by. */
  int64_t keys[RTCB_MAX_KEYS], extents[RTCB_MAX_KEYS];
  /* From rtcb_choose. */
  const rtcb_program *program;
  rtcb_function *function;
  int variant, has, mode, resume;
  int planning; /* The last slot that was planned, or -1 if none was. */
  int idle;  /* Every array is empty, so there is nothing to launch. */
  int broke_requirement;
  int quiet; /* A variant that is passed over need not say why. */
  char message[RTCB_MESSAGE];
  rtcb_value slots[RTCB_MAX_SLOTS];
  int64_t arena[RTCB_ARENA];
  _Alignas(RTCB_BUFFER_ALIGN) unsigned char small_buffer[4096];
  unsigned char *buffer;
} rtcb_call;

typedef enum { RTCB_UNREAD, RTCB_READ, RTCB_LOADED, RTCB_UNAVAILABLE } rtcb_readiness;

typedef struct {
  rtcb_readiness readiness;
  const rtcb_program *program;
  rtcb_function *function;
} rtcb_variant;

/* The variants that share their dtypes and params, on one device. */
typedef struct rtcb_group {
  rtcb_variant *variants;
  int variant_count;
  /* Each tuning rule is a variant's index and then the largest size of each extent. The first that fits is tried first. */
  const int64_t *rules;
  int rule_count, extent_count;
  /* Takes a variant from UNREAD to READ, or from READ to LOADED; or makes it UNAVAILABLE. */
  rtcb_status (*advance)(struct rtcb_group *group, int variant, char *message);
} rtcb_group;

/* Told of each variant that is passed over. The status is RTCB_NO_IMAGE, RTCB_DECLINED or RTCB_UNFIT. */
typedef void rtcb_listener(void *context, int variant, rtcb_status status, const char *message);

void rtcb_begin(rtcb_call *call, int slot_count);
rtcb_status rtcb_select(rtcb_call *call, const rtcb_program *program);
/* When every variant is passed over, returns the one of the three statuses that came closest to launching. */
rtcb_status rtcb_choose(rtcb_call *call, rtcb_group *group, rtcb_listener *listener, void *context);
rtcb_status rtcb_launch(rtcb_call *call);
/* Frees what the call holds, whether or not it launched. */
void rtcb_end(rtcb_call *call);
/* After rtcb_choose: how many blocks of this launch the whole device holds at once. */
rtcb_status rtcb_active_blocks(rtcb_call *call, int64_t *blocks);

#endif
