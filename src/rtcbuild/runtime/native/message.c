/* Fills in the messages that the builder worded.
 *
 * {r7} is a register. {v2} is what slot 2 holds, {d2} its dtype, {s2} its shape and {t2} its strides.
 * {e0} is the detail that the failing instruction adds. Anything else stands for itself.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

rtcb_status rtcb_say(rtcb_status status, char *message, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(message, RTCB_MESSAGE, format, values);
  va_end(values);
  return status;
}

__attribute__((format(printf, 2, 3))) static void append(char *message, const char *format, ...) {
  const size_t used = strlen(message);
  va_list values;
  va_start(values, format);
  vsnprintf(message + used, RTCB_MESSAGE - used, format, values);
  va_end(values);
}

static void append_tuple(char *message, const rtcb_value *array, int strides) {
  append(message, "(");
  for (int i = 0; i < array->rank; i++) {
    append(message, "%s%" PRId64, i ? ", " : "", strides ? rtcb_stride(array, i) : array->shape[i]);
  }
  append(message, "%s", array->rank == 1 ? ",)" : ")");
}

static void append_real(char *message, double value) {
  char text[40];
  snprintf(text, sizeof text, "%.15g", value);
  append(message, "%s%s", text, strpbrk(text, ".,en") ? "" : ".0");
}

static void append_value(char *message, const rtcb_value *value) {
  switch (value->kind) {
    case RTCB_ARRAY:
      append(message, "an array of %s with shape ", rtcb_dtype_names[value->dtype]);
      append_tuple(message, value, 0);
      break;
    case RTCB_INTEGER: append(message, "%" PRId64, value->integer); break;
    case RTCB_UNSIGNED: append(message, "%" PRIu64, (uint64_t)value->integer); break;
    case RTCB_HUGE: append(message, "%.17g", value->real); break;
    case RTCB_REAL: append_real(message, value->real); break;
    case RTCB_COMPLEX: append(message, "(%.15g%+.15gj)", value->real, value->imaginary); break;
    case RTCB_BYTES: append(message, "%" PRId64 " bytes", value->count); break;
    case RTCB_WANTED: append(message, "True"); break;
    default: append(message, "missing");
  }
}

static int append_placeholder(rtcb_call *call, char letter, long index, const int64_t *registers, int written,
                              const char *detail) {
  if (letter == 'e') {
    append(call->message, "%s", detail ? detail : "");
  } else if (letter == 'r' && index < written) {
    append(call->message, "%" PRId64, registers[index]);
  } else if (strchr("vdst", letter) && index < call->slot_count) {
    const rtcb_value *value = &call->slots[index];
    if (letter == 'v' || value->kind != RTCB_ARRAY) append_value(call->message, value);
    else if (letter == 'd') append(call->message, "%s", rtcb_dtype_names[value->dtype]);
    else append_tuple(call->message, value, letter == 't');
  } else {
    return 0;
  }
  return 1;
}

rtcb_status rtcb_word(rtcb_status status, rtcb_call *call, const char *text, const int64_t *registers, int written,
                      const char *detail) {
  call->message[0] = 0;
  while (*text) {
    if (text[0] == '{' && text[1] && text[2] >= '0' && text[2] <= '9') {
      char *end;
      const long index = strtol(text + 2, &end, 10);
      if (*end == '}' && append_placeholder(call, text[1], index, registers, written, detail)) {
        text = end + 1;
        continue;
      }
    }
    append(call->message, "%c", *text++);
  }
  return status;
}
