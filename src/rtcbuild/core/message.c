/* Fills in the messages that the builder worded.
 *
 * {r7} is a register, and {f7} the double in it. {v2} is what slot 2 holds, {d2} its dtype, {s2} its shape and {t2} its
 * strides. {e0} is the detail that the failing instruction adds. Anything else stands for itself.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

static void add_tuple(const rtcb_value *array, int strides) {
  rtcb_add("(");
  for (int i = 0; i < array->rank; i++) {
    rtcb_add("%s%" PRId64, i ? ", " : "", strides ? rtcb_stride(array, i) : array->shape[i]);
  }
  rtcb_add("%s", array->rank == 1 ? ",)" : ")");
}

/* With enough digits that it cannot be taken for a neighbour. */
static void add_real(double value) {
  char text[40];
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    if (strtod(text, NULL) == value) break;
  }
  rtcb_add("%s%s", text, strpbrk(text, ".,en") ? "" : ".0");
}

void rtcb_add_value(const rtcb_value *value) {
  switch (value->kind) {
    case RTCB_ARRAY:
      rtcb_add("an array of %s with shape ", rtcb_dtype_names[value->dtype]);
      add_tuple(value, 0);
      break;
    case RTCB_INTEGER: rtcb_add("%" PRId64, value->integer); break;
    case RTCB_UNSIGNED: rtcb_add("%" PRIu64, (uint64_t)value->integer); break;
    case RTCB_HUGE: rtcb_add("%.17g", value->real); break;
    case RTCB_REAL: add_real(value->real); break;
    case RTCB_COMPLEX: rtcb_add("(%.15g%+.15gj)", value->real, value->imaginary); break;
    case RTCB_BYTES: rtcb_add("%" PRId64 " bytes", value->count); break;
    case RTCB_WANTED: rtcb_add("True"); break;
    default: rtcb_add("missing");
  }
}

static int add_placeholder(const rtcb_call *call, char letter, long index, const int64_t *registers, int written,
                           const char *detail) {
  if (letter == 'e') {
    rtcb_add("%s", detail ? detail : "");
  } else if (letter == 'r' && index < written) {
    rtcb_add("%" PRId64, registers[index]);
  } else if (letter == 'f' && index < written) {
    rtcb_add_value(&(rtcb_value){.kind = RTCB_REAL, .integer = registers[index]});
  } else if (strchr("vdst", letter) && index < call->slot_count) {
    const rtcb_value *value = &call->slots[index];
    if (letter == 'v' || value->kind != RTCB_ARRAY) rtcb_add_value(value);
    else if (letter == 'd') rtcb_add("%s", rtcb_dtype_names[value->dtype]);
    else add_tuple(value, letter == 't');
  } else {
    return 0;
  }
  return 1;
}

rtcb_status rtcb_word(rtcb_status status, const rtcb_call *call, const char *text, const int64_t *registers,
                      int written, const char *detail) {
  rtcb_clear();
  while (*text) {
    if (text[0] == '{' && text[1] && text[2] >= '0' && text[2] <= '9') {
      char *end;
      const long index = strtol(text + 2, &end, 10);
      if (*end == '}' && add_placeholder(call, text[1], index, registers, written, detail)) {
        text = end + 1;
        continue;
      }
    }
    const int plain = 1 + (int)strcspn(text + 1, "{");
    rtcb_add("%.*s", plain, text);
    text += plain;
  }
  return status;
}
