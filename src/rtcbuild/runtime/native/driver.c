/* Opens the driver and its devices, and makes a device current. */
#include "driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

rtcb_driver_table rtcb_driver;

static const struct {
  const char *name, *symbols[2];
  int needed;
  size_t offset;
} functions[] = {
#define ROW(name, needed, cuda, hip, parameters) {#name, {cuda, hip}, needed, offsetof(rtcb_driver_table, name)},
    RTCB_DRIVER_FUNCTIONS(ROW)
#undef ROW
};
enum { FUNCTIONS = sizeof functions / sizeof *functions };

/* Each figure of a device, with CUDA's and HIP's code for it. HIP has no clusters, and no shared memory to ask for. */
enum { NONE = -1 };
static const struct {
  size_t offset;
  int codes[2];
} figures[] = {
    {offsetof(rtcb_device, major), {75, 23}},          {offsetof(rtcb_device, minor), {76, 61}},
    {offsetof(rtcb_device, sm_count), {16, 63}},       {offsetof(rtcb_device, warp), {10, 87}},
    {offsetof(rtcb_device, max_threads), {1, 56}},     {offsetof(rtcb_device, max_block[0]), {2, 26}},
    {offsetof(rtcb_device, max_block[1]), {3, 27}},    {offsetof(rtcb_device, max_block[2]), {4, 28}},
    {offsetof(rtcb_device, max_grid[0]), {5, 29}},     {offsetof(rtcb_device, max_grid[1]), {6, 30}},
    {offsetof(rtcb_device, max_grid[2]), {7, 31}},     {offsetof(rtcb_device, default_shared), {8, 74}},
    {offsetof(rtcb_device, max_shared), {97, 74}},     {offsetof(rtcb_device, cooperative), {95, 10}},
    {offsetof(rtcb_device, clusters), {120, NONE}},
};

/* hipDeviceProp_tR0600 is the only place that has the architecture's name. */
enum { HIP_PROPERTIES_BYTES = 1472, HIP_ARCHITECTURE_OFFSET = 1160 };
enum { NOT_INITIALIZED = 3, STUB_LIBRARY = 34, NO_DEVICE = 100 };
enum { POOL_PINNED = 1, POOL_ON_DEVICE = 1, POOL_RELEASE_THRESHOLD = 4 };
enum { WAS_CURRENT = -1, PUSHED = -2 };

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static int is_open, version, device_count;
static rtcb_device *devices[RTCB_MAX_DEVICES];

static const char after_fork[] =
    "this process was forked after its parent had used the GPU, and the driver does not work in such a child. "
    "Start workers with spawn: multiprocessing.get_context(\"spawn\")";

int rtcb_driver_version(void) { return version; }
int rtcb_device_count(void) { return device_count; }

void *rtcb_driver_function(const char *name) {
  void *function = NULL;
  for (int i = 0; i < FUNCTIONS; i++) {
    if (!strcmp(functions[i].name, name)) memcpy(&function, (char *)&rtcb_driver + functions[i].offset, sizeof function);
  }
  return function;
}

rtcb_status rtcb_driver_failed(rtcb_status status, char *message, const char *what, int code) {
  const char *name = NULL, *text = NULL;
  if (rtcb_driver.error_name) rtcb_driver.error_name(code, &name);
  if (rtcb_driver.error_text) rtcb_driver.error_text(code, &text);
  return rtcb_say(status, message, "%s failed with error %d, %s (%s)", what, code, name ? name : "unnamed",
                  text ? text : "the driver has no text for it");
}

static void *open_hip(void) {
  static const char *const names[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"};
  /* First one that is loaded already: PyTorch brings its own, and another would not know its memory or streams. */
  static const int modes[] = {RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD, RTLD_NOW | RTLD_LOCAL};
  void *library = NULL;
  for (int mode = 0; mode < 2; mode++) {
    for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++) library = dlopen(names[i], modes[mode]);
  }
  return library;
}

static void *open_library(char *message) {
  const char *named = getenv("RTCBUILD_DRIVER");
  void *library = dlopen(named && *named ? named : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library) return library;
  if (named && *named) {
    rtcb_say(RTCB_BAD_DRIVER, message, "cannot open the driver that RTCBUILD_DRIVER names: %s", dlerror());
    return NULL;
  }
  rtcb_say(RTCB_BAD_DRIVER, message,
           "no GPU driver was found (%s). Launching needs NVIDIA's driver, or AMD's HIP runtime: install it, pass the "
           "GPU into the container, or name the library in RTCBUILD_DRIVER", dlerror());
  return open_hip();
}

static const char *remedy(int code) {
  if (code == NOT_INITIALIZED) {
    return "If this process was forked after its parent had used the GPU, start it with spawn instead";
  }
  if (rtcb_driver.is_hip) return "Check HIP_VISIBLE_DEVICES, and that rocminfo lists the GPU";
  return code == STUB_LIBRARY ? "Take the toolkit's stubs folder out of LD_LIBRARY_PATH"
         : code == NO_DEVICE  ? "Check CUDA_VISIBLE_DEVICES, and that the container was given a GPU"
                              : "Check that nvidia-smi works";
}

static void note_fork(void) { rtcb_driver.forked = 1; }

static rtcb_status start_driver(char *message) {
  void *library = open_library(message);
  if (!library) return RTCB_BAD_DRIVER;
  rtcb_driver.is_hip = !dlsym(library, "cuInit") && dlsym(library, "hipInit");
  for (int i = 0; i < FUNCTIONS; i++) {
    const char *symbol = functions[i].symbols[rtcb_driver.is_hip];
    void *function = *symbol ? dlsym(library, symbol) : NULL;
    if (*symbol && !function && functions[i].needed) {
      return rtcb_say(RTCB_BAD_DRIVER, message, "the driver has no %s. Install one for %s or later", symbol,
                      rtcb_driver.is_hip ? "ROCm 6.0" : "CUDA 12.0");
    }
    memcpy((char *)&rtcb_driver + functions[i].offset, &function, sizeof function);
  }
  int code = rtcb_driver.init(0);
  if (!code) code = rtcb_driver.version(&version);
  if (!code) code = rtcb_driver.device_count(&device_count);
  if (code) {
    char failure[RTCB_MESSAGE];
    rtcb_driver_failed(RTCB_BAD_DRIVER, failure, "starting the GPU driver", code);
    return rtcb_say(RTCB_BAD_DRIVER, message, "%s. %s", failure, remedy(code));
  }
  const char *sync = getenv("RTCBUILD_SYNC");
  rtcb_driver.sync = sync && *sync && strcmp(sync, "0");
  pthread_atfork(NULL, NULL, note_fork);
  __atomic_store_n(&is_open, 1, __ATOMIC_RELEASE);
  return RTCB_OK;
}

rtcb_status rtcb_open_driver(char *message) {
  if (rtcb_driver.forked) return rtcb_say(RTCB_BAD_DRIVER, message, "%s", after_fork);
  if (__atomic_load_n(&is_open, __ATOMIC_ACQUIRE)) return RTCB_OK;
  pthread_mutex_lock(&opening);
  const rtcb_status status = is_open ? RTCB_OK : start_driver(message);
  pthread_mutex_unlock(&opening);
  return status;
}

int rtcb_swap_capture_mode(int mode) {
  rtcb_driver.exchange_capture_mode(&mode);
  return mode;
}

static int describe_device(rtcb_device *device) {
  int code = rtcb_driver.device_get(&device->handle, device->index);
  if (!code) code = rtcb_driver.device_name(device->name, sizeof device->name - 1, device->handle);
  for (size_t i = 0; !code && i < sizeof figures / sizeof *figures; i++) {
    const int attribute = figures[i].codes[rtcb_driver.is_hip];
    int *figure = (int *)((char *)device + figures[i].offset);
    if (attribute != NONE) code = rtcb_driver.device_attribute(figure, attribute, device->handle);
  }
  if (code) return code;
  if (!rtcb_driver.is_hip) return rtcb_driver.retain_context(&device->context, device->handle);
  _Alignas(8) char properties[HIP_PROPERTIES_BYTES] = {0};
  code = rtcb_driver.device_properties(properties, device->index);
  const char *name = properties + HIP_ARCHITECTURE_OFFSET; /* Such as "gfx942:sramecc+:xnack-". */
  for (size_t i = 0; i + 1 < sizeof device->architecture && name[i] && name[i] != ':'; i++) {
    device->architecture[i] = name[i];
  }
  return code;
}

static rtcb_status start_device(int index, char *message) {
  rtcb_device *device = calloc(1, sizeof *device);
  if (!device) return rtcb_say(RTCB_BAD_DRIVER, message, "out of host memory");
  device->index = index;
  const int code = describe_device(device);
  if (code) {
    free(device);
    return rtcb_driver_failed(RTCB_BAD_DRIVER, message, "opening the GPU", code);
  }
  __atomic_store_n(&devices[index], device, __ATOMIC_RELEASE);
  return RTCB_OK;
}

rtcb_status rtcb_open_device(int index, const rtcb_device **device, char *message) {
  rtcb_status status = rtcb_open_driver(message);
  if (status) return status;
  if (index == -1) {
    /* Asking for the device without a context would work too, but compute-sanitizer reports the error. */
    void *context = NULL;
    const int has_current = rtcb_driver.is_hip || (!rtcb_driver.current_context(&context) && context);
    if (!has_current || rtcb_driver.current_device(&index)) index = 0;
  }
  if (index < 0 || index >= device_count || index >= RTCB_MAX_DEVICES) {
    return rtcb_say(RTCB_BAD_DRIVER, message, "there is no GPU %d: the driver sees %d", index, device_count);
  }
  if (!__atomic_load_n(&devices[index], __ATOMIC_ACQUIRE)) {
    pthread_mutex_lock(&opening);
    if (!devices[index]) status = start_device(index, message);
    pthread_mutex_unlock(&opening);
  }
  *device = devices[index];
  return status;
}

void *rtcb_scratch_pool(const rtcb_device *device) {
  static void *pools[RTCB_MAX_DEVICES];
  static int tried[RTCB_MAX_DEVICES];
  const int index = device->index;
  if (__atomic_load_n(&tried[index], __ATOMIC_ACQUIRE)) return pools[index];
  pthread_mutex_lock(&opening);
  if (!tried[index] && rtcb_driver.pool_create && rtcb_driver.pool_set_attribute && rtcb_driver.pool_allocate) {
    const rtcb_pool_properties properties = {POOL_PINNED, 0, POOL_ON_DEVICE, device->handle, {0}};
    uint64_t kept_bytes = 64 << 20;
    const int mode = rtcb_swap_capture_mode(RTCB_CAPTURE_RELAXED);
    if (rtcb_driver.pool_create(&pools[index], &properties)) pools[index] = NULL;
    if (pools[index]) rtcb_driver.pool_set_attribute(pools[index], POOL_RELEASE_THRESHOLD, &kept_bytes);
    rtcb_swap_capture_mode(mode);
  }
  __atomic_store_n(&tried[index], 1, __ATOMIC_RELEASE);
  pthread_mutex_unlock(&opening);
  return pools[index];
}

rtcb_status rtcb_enter(const rtcb_device *device, int *previous, char *message) {
  int code;
  *previous = WAS_CURRENT;
  if (rtcb_driver.forked) return rtcb_say(RTCB_BAD_DRIVER, message, "%s", after_fork);
  if (rtcb_driver.is_hip) {
    int current;
    code = rtcb_driver.current_device(&current);
    if (!code && current != device->index && !(code = rtcb_driver.set_device(device->index))) *previous = current;
  } else {
    void *current;
    code = rtcb_driver.current_context(&current);
    if (!code && current != device->context && !(code = rtcb_driver.push_context(device->context))) *previous = PUSHED;
  }
  return code ? rtcb_driver_failed(RTCB_BAD_DRIVER, message, "making the GPU current", code) : RTCB_OK;
}

void rtcb_leave(int previous) {
  void *context;
  if (previous == PUSHED) rtcb_driver.pop_context(&context);
  if (previous >= 0) rtcb_driver.set_device(previous);
}
