// The calls of floor.c through rtcbuild_call, with the arguments described anew for each.
#include "rtcbuild.h"

typedef struct {
  void *x, *y, *z;
  int64_t n;
} Call;

rtcbuild_kernel* open_add(const char* path, const char* name) {
  rtcbuild_bundle* ops;
  rtcbuild_kernel* add;
  return rtcbuild_open(path, &ops) || rtcbuild_find(ops, name, &add) ? NULL : add;
}

int call_all(rtcbuild_kernel* add, Call* calls, int count) {
  for (Call* call = calls; call < calls + count; call++) {
    const rtcbuild_argument args[] = {rtcbuild_array_arg("x", rtcbuild_vector(call->x, RTCBUILD_FLOAT32, call->n)),
                                      rtcbuild_array_arg("y", rtcbuild_vector(call->y, RTCBUILD_FLOAT32, call->n)),
                                      rtcbuild_array_arg("z", rtcbuild_vector(call->z, RTCBUILD_FLOAT32, call->n))};
    const rtcbuild_status status = rtcbuild_call(add, args, 3, NULL);
    if (status) return status;
  }
  return 0;
}
