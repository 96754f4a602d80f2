/* Finds the label that a caller means, and shows labels in messages. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "bundle.h"

static int same_text(const rtcb_json *a, const rtcb_json *b) {
  return a->length == b->length && !memcmp(a->text, b->text, a->length);
}

int rtcb_same_label(const rtcb_json *a, const rtcb_json *b) {
  if (a->type != b->type) return 0;
  if (a->type == RTCB_JSON_BOOL || a->type == RTCB_JSON_INTEGER) return a->integer == b->integer;
  if (a->type == RTCB_JSON_REAL) return a->real == b->real;
  return (a->type == RTCB_JSON_STRING || a->type == RTCB_JSON_HUGE) && same_text(a, b);
}

int rtcb_has_labels(const rtcbuild_kernel *kernel, const rtcb_json *labels, const rtcb_json *wanted) {
  for (int i = 0; i < kernel->axis_count; i++) {
    if (wanted[i].type != RTCB_JSON_NULL && !rtcb_same_label(&labels[i], &wanted[i])) return 0;
  }
  return 1;
}

static int is_whole(const rtcb_json *value) {
  return value->type == RTCB_JSON_BOOL || value->type == RTCB_JSON_INTEGER;
}

/* True, 1 and 1.0 have one value. */
static int same_value(const rtcb_json *a, const rtcb_json *b) {
  if (is_whole(a) && is_whole(b)) return a->integer == b->integer;
  const rtcb_json *whole = is_whole(a) ? a : b, *real = is_whole(a) ? b : a;
  if (!is_whole(whole) || real->type != RTCB_JSON_REAL) return 0;
  return real->real == (double)whole->integer && real->real < 0x1p63 && (int64_t)real->real == whole->integer;
}

static int is_spelled_as(const rtcb_json *label, const rtcb_json *text) {
  if (label->type != RTCB_JSON_BOOL) return label->type != RTCB_JSON_STRING && same_text(label, text);
  return rtcb_is_text(text, label->integer ? "true" : "false") || rtcb_is_text(text, label->integer ? "True" : "False");
}

/* A label of the very type comes before any that only means the same. */
static int64_t find_label(const rtcb_axis *axis, const rtcb_label *given) {
  const rtcb_json *labels = axis->labels->items;
  for (int64_t i = 0; i < axis->labels->length; i++) {
    if (rtcb_same_label(&labels[i], &given->value)) return i;
  }
  for (int64_t i = 0; i < axis->labels->length; i++) {
    if (same_value(&labels[i], &given->value)) return i;
    if (given->is_spelled && is_spelled_as(&labels[i], &given->value)) return i;
    if (given->dtype && rtcb_is_text(rtcb_item(axis->dtypes, i), given->dtype)) return i;
  }
  return -1;
}

int64_t rtcb_position_of(const rtcb_axis *axis, int64_t key) {
  for (int64_t i = 0; i < axis->keys->length; i++) {
    if (axis->keys->items[i].integer == key) return i;
  }
  return -1;
}

/* As Python's repr would, so that a label's own quotes and line ends cannot be taken for the message's. */
static void add_quoted(const rtcb_json *string) {
  const int prefers_double = strchr(string->text, '\'') && !strchr(string->text, '"');
  const char quote = prefers_double ? '"' : '\'';
  rtcb_add("%c", quote);
  for (size_t i = 0; i < string->length && i < RTCB_MESSAGE / 16; i++) {
    const unsigned char c = (unsigned char)string->text[i];
    if (c == quote || c == '\\') rtcb_add("\\%c", c);
    else if (c == '\n') rtcb_add("\\n");
    else if (c < ' ' || c == 0x7f) rtcb_add("\\x%02x", c);
    else rtcb_add("%c", c);
  }
  rtcb_add("%c", quote);
}

static void add_label(const rtcb_json *label, int is_quoted) {
  if (label->type == RTCB_JSON_BOOL) rtcb_add("%s", label->integer ? "True" : "False");
  else if (label->type == RTCB_JSON_INTEGER) rtcb_add("%" PRId64, label->integer);
  else if (label->type == RTCB_JSON_STRING && is_quoted) add_quoted(label);
  else if (label->text) rtcb_add("%.*s", (int)label->length, label->text);
  else rtcb_add_value(&(rtcb_value){.kind = RTCB_REAL, .real = label->real});
}

void rtcb_add_labels(const rtcb_axis *axis) {
  rtcb_add("one of ");
  for (size_t i = 0; i < axis->labels->length && rtcb_add_item(i); i++) add_label(&axis->labels->items[i], 1);
}

static rtcb_status refuse_given(const rtcb_axis *axis, const rtcb_label *label) {
  rtcb_fail(RTCB_BAD_ARGUMENT, "'%s' is %s", axis->name, label->shown ? label->shown : "");
  if (!label->shown) add_label(&label->value, 1);
  rtcb_add(", and must be ");
  rtcb_add_labels(axis);
  return RTCB_BAD_ARGUMENT;
}

rtcb_status rtcb_refuse_label(const rtcbuild_kernel *kernel, const rtcb_axis *axis, const rtcb_json *label) {
  refuse_given(axis, &(rtcb_label){.value = *label});
  if (kernel->bundle->host && axis->keys == axis->labels) {
    rtcb_add(", or another integer that the spec's `where` allows");
  }
  return RTCB_BAD_ARGUMENT;
}

/* A host that compiles can take a value that the spec does not list. It gives that a key, or says why not. */
static rtcb_status ask_for_key(const rtcbuild_kernel *kernel, const rtcb_axis *axis, const rtcb_json *label,
                               int64_t *key) {
  const rtcb_question question = {RTCB_ASK_KEY, kernel->name, NULL, axis - kernel->axes, label};
  const rtcb_json *answer = &rtcb_null;
  rtcb_arena arena = {NULL};
  rtcb_status status = rtcb_ask(kernel->bundle, &question, &arena, &answer);
  const rtcb_json *refusal = rtcb_field(answer, "refusal");
  *key = rtcb_field(answer, "key")->integer;
  if (refusal->type == RTCB_JSON_STRING) status = rtcb_fail(RTCB_BAD_ARGUMENT, "'%s' %s", axis->name, refusal->text);
  rtcb_free_arena(&arena);
  return status;
}

rtcb_status rtcb_key_of(const rtcbuild_kernel *kernel, const rtcb_axis *axis, const rtcb_label *label, int64_t *key) {
  const int64_t position = find_label(axis, label);
  if (position >= 0) {
    *key = axis->keys->items[position].integer;
    return RTCB_OK;
  }
  if (!kernel->bundle->host || axis->kind != RTCB_AXIS_PARAM || label->value.type == RTCB_JSON_NULL) {
    return refuse_given(axis, label);
  }
  *key = label->value.integer;
  const int is_own_key = axis->keys == axis->labels && label->value.type == RTCB_JSON_INTEGER;
  return is_own_key ? RTCB_OK : ask_for_key(kernel, axis, &label->value, key);
}

rtcb_status rtcb_find_axis(const rtcbuild_kernel *kernel, const char *name, const rtcb_axis **axis) {
  const char *known[RTCB_MAX_KEYS];
  for (int i = 0; i < kernel->axis_count; i++) {
    *axis = &kernel->axes[i];
    known[i] = kernel->axes[i].name;
    if (!strcmp(known[i], name)) return RTCB_OK;
  }
  rtcb_fail(RTCB_BAD_ARGUMENT, "'%s' has no axis '%s'; ", kernel->name, name);
  rtcb_add_suggestion(name, known, (size_t)kernel->axis_count);
  return RTCB_BAD_ARGUMENT;
}

void rtcb_labels_of_number(const rtcbuild_kernel *kernel, int64_t number, rtcb_json *labels) {
  for (int i = 0; i < kernel->axis_count; i++) {
    const rtcb_axis *axis = &kernel->axes[i];
    labels[i] = axis->labels->items[number / axis->stride % axis->labels->length];
  }
}

void rtcb_add_variant(const rtcbuild_kernel *kernel, const rtcb_json *labels) {
  int count = 0;
  rtcb_add("%s", kernel->name);
  for (int i = 0; i < kernel->axis_count; i++) {
    if (labels[i].type == RTCB_JSON_NULL) continue;
    rtcb_add("%s%s=", count++ ? ", " : "[", kernel->axes[i].name);
    add_label(&labels[i], 0);
  }
  if (count) rtcb_add("]");
}
