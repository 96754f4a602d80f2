/* How the typed functions enter the launcher. They come before any system header, whose macros could be spec names. */
#ifndef RTCB_ENTRY_H
#define RTCB_ENTRY_H

#include "types.h"

typedef union {
  rtcbuild_array *array;
  rtcbuild_number number;
  rtcbuild_bytes bytes;
} rtcb_given;

typedef struct {
  int kernel;
  int only_shapes; /* Describe the outputs, and launch nothing. */
  const rtcb_given *given;
  void *stream;
  rtcbuild_number device, shared;
  rtcbuild_dims grid, block;
} rtcb_request;

static rtcbuild_status rtcb_serve(const rtcb_request *request);
static rtcbuild_status rtcb_preload(int device);
static const char *rtcb_last_error(void);

#endif
