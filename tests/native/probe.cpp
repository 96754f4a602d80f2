// Gives Python single instructions of the interpreter, and the device's layout code run on the host.
#define _Alignas alignas
#include <stdatomic.h>
extern "C" {
#include "core.h"
}

#define __device__
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
#include "rtcbuild/layout.cuh"

static_assert(sizeof(rtcbuild::Layout) == sizeof(rtcb_layout), "the launcher fills this struct in");

// Returns NULL, or why there is no result.
extern "C" const char *probe_evaluate(int op, int64_t a, int64_t b, int64_t c, int64_t *result) {
  static rtcb_call call;
  static const char *const texts[] = {"{e0}"};
  const int64_t constants[] = {a, b, c};
  const rtcb_instruction code[] = {{op, 0, 1, 2, 0, 0}, {RTCB_OP_KEY, 0, 3, 0, 0, 0}};
  const rtcb_program program = {constants, code, texts, nullptr, 3, 2, 1, 0, 0};
  if (const char *fault = rtcb_validate(&program, 0, 1)) return fault;
  rtcb_begin(&call, 0);
  if (rtcb_interpret(&call, &program)) return rtcb_reason();
  *result = call.keys[0];
  return nullptr;
}

extern "C" int probe_offsets(const rtcb_value *array, int count, const int64_t *indices, int64_t *offsets) {
  rtcbuild::Layout layout;
  if (rtcb_pack_layout(array, &layout)) return 0;
  for (int i = 0; i < count; i++) offsets[i] = layout.offset(indices[i]);
  return 1;
}

extern "C" int64_t probe_divide(const rtcb_value *array, int64_t index) {
  rtcbuild::Layout layout;
  rtcb_pack_layout(array, &layout);
  return layout.divide(index, 0);
}
