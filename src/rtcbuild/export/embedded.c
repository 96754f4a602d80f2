/* Opens an exported bundle when it is first used. The typed functions come here, and the rest is the core's. */
#include <string.h>

#include "bundle.h"

#if RTCB_EMBEDDED_UNPACKED
static int64_t copy_section(void *context, const void *stored, size_t size, void *out, size_t room, bool *ended) {
  (void)context;
  *ended = size <= room;
  memcpy(out, stored, *ended ? size : room);
  return (int64_t)(*ended ? size : room);
}
#define RTCB_UNPACK copy_section
#else
#define RTCB_UNPACK NULL
#endif

/* The bundle is never closed. Of two threads that open it at once, one's is thrown away. */
static rtcbuild_status open_embedded(rtcbuild_bundle **bundle) {
  static _Atomic(rtcbuild_bundle *) opened;
  const rtcbuild_source source = {"the embedded bundle", rtcb_embedded, sizeof rtcb_embedded - 1, RTCB_UNPACK, NULL};
  rtcbuild_bundle *own;
  *bundle = atomic_load(&opened);
  if (*bundle) return RTCBUILD_OK;
  const rtcbuild_status status = rtcbuild_open_source(&source, &own);
  if (status) return status;
  if (atomic_compare_exchange_strong(&opened, bundle, own)) *bundle = own;
  else rtcbuild_close(own);
  return RTCBUILD_OK;
}

static rtcbuild_status rtcb_find_embedded(int number, const char *name, rtcbuild_kernel **kernel) {
  static _Atomic(rtcbuild_kernel *) found[RTCB_EMBEDDED_KERNELS];
  rtcbuild_bundle *bundle;
  *kernel = atomic_load(&found[number]);
  if (*kernel) return RTCBUILD_OK;
  rtcbuild_status status = open_embedded(&bundle);
  if (!status) status = rtcbuild_find(bundle, name, kernel);
  if (!status) atomic_store(&found[number], *kernel);
  return status;
}

static rtcbuild_status rtcb_preload_embedded(int device) {
  rtcbuild_bundle *bundle;
  const rtcbuild_status status = open_embedded(&bundle);
  return status ? status : rtcbuild_preload(bundle, device);
}
