/* Reads what an operation, a kernel with `steps`, has in place of images: a sequence of steps for each variant. */
#include <string.h>

#include "bundle.h"

enum { NUMBER_KINDS = RTCB_ABSENT | RTCB_INTEGER | RTCB_UNSIGNED | RTCB_REAL | RTCB_COMPLEX };

/* A position below `count`, or with `may_lack` also -1. */
static int is_position(const rtcb_json *value, int64_t count, int may_lack) {
  return value->type == RTCB_JSON_INTEGER && value->integer >= -may_lack && value->integer < count;
}

static int is_offset(const rtcb_json *value, const rtcb_program *program) {
  return is_position(value, program->buffer_bytes < 8 ? 0 : program->buffer_bytes - 7, 1);
}

rtcb_status rtcb_read_operation(rtcbuild_kernel *kernel, const rtcb_json *steps) {
  const rtcb_json *depth = rtcb_field(steps, "depth");
  const rtcb_json *numbers = rtcb_field(steps, "variants"), *uses = rtcb_field(steps, "uses");
  if (!is_position(depth, RTCB_MAX_NESTING + 1, 0) || !depth->integer || !rtcb_is_list_of(numbers, RTCB_JSON_INTEGER) ||
      !rtcb_is_list_of(uses, RTCB_JSON_INTEGER) || uses->length != numbers->length ||
      !rtcb_is_list_of(rtcb_field(steps, "runs"), RTCB_JSON_STRING)) {
    return RTCB_MALFORMED(kernel, "the list of steps");
  }
  kernel->steps = steps;
  kernel->depth = (int)depth->integer;
  for (rtcb_slot *slot = kernel->slots; slot < kernel->slots + kernel->slot_count; slot++) {
    const rtcb_json *base = rtcb_field(slot->stored, "view_of");
    if (base->type == RTCB_JSON_NULL) continue;
    if (!is_position(base, slot - kernel->slots, 0)) return RTCB_MALFORMED(kernel, "a slot of its call");
    slot->view_of = &kernel->slots[base->integer];
  }
  return RTCB_OK;
}

rtcb_status rtcb_each_built(const rtcbuild_kernel *kernel, int64_t start, int64_t stop, rtcb_entry_visitor *visit,
                            void *context) {
  if (!kernel->steps) return rtcb_each_variant(kernel, start, stop, visit, context);
  const rtcb_json *numbers = rtcb_field(kernel->steps, "variants"), *uses = rtcb_field(kernel->steps, "uses");
  const rtcb_json *sequences = rtcb_field(kernel->steps, "sequences");
  for (size_t i = 0; i < numbers->length; i++) {
    const int64_t number = numbers->items[i].integer;
    if (number < start || number >= stop) continue;
    RTCB_TRY(visit(context, number, &(rtcb_stored_images){rtcb_item(sequences, uses->items[i].integer), &rtcb_null}));
  }
  return RTCB_OK;
}

/* What is being read. Many variants share a sequence, which is known by where it lies. */
typedef struct { const rtcbuild_kernel *kernel; const rtcb_json *stored; } sequence_key;

/* A feed is [target, source, kind, offset, bits, bits of the imaginary part]. */
static int read_feed(const rtcb_json *stored, int targets, int sources, const rtcb_program *program, rtcb_feed *feed) {
  if (!rtcb_is_list_of(stored, RTCB_JSON_INTEGER) || stored->length != 6) return 0;
  const rtcb_json *words = stored->items;
  const int64_t kind = words[2].integer;
  if (!is_position(&words[0], targets, 0) || !is_position(&words[1], sources, 1) || !is_offset(&words[3], program)) {
    return 0;
  }
  if (!kind || (kind & ~NUMBER_KINDS) || (kind & (kind - 1))) return 0;
  *feed = (rtcb_feed){(int)words[0].integer, (int)words[1].integer, (int)words[3].integer,
                      {.kind = (uint16_t)kind, .integer = words[4].integer}};
  memcpy(&feed->number.imaginary, &words[5].integer, sizeof feed->number.imaginary);
  return 1;
}

static rtcb_status read_step_alternative(const rtcbuild_kernel *owner, const rtcb_program *program,
                                         const rtcb_json *stored, rtcb_arena *arena, rtcbuild_kernel **kernel,
                                         rtcb_wiring *wiring) {
  const rtcb_json *name = rtcb_field(stored, "kernel"), *feeds = rtcb_field(stored, "feeds");
  const rtcb_json *axes = rtcb_field(stored, "axes");
  if (name->type == RTCB_JSON_STRING) RTCB_TRY(rtcb_find_kernel(owner->bundle, name->text, kernel));
  /* Each step is less deep than its operation, so no walk through them can go round. */
  if (!*kernel || !(*kernel)->select || (*kernel)->depth >= owner->depth || feeds->type != RTCB_JSON_LIST ||
      axes->type != RTCB_JSON_OBJECT) {
    return RTCB_MALFORMED(owner, "a step");
  }
  RTCB_TRY(rtcb_read_program(*kernel, rtcb_field(stored, "select"), 1, &wiring->select));
  rtcb_feed *items = rtcb_allocate(arena, feeds->length, sizeof *items);
  if (!items) return RTCB_BAD_BUNDLE;
  wiring->feeds = items;
  wiring->feed_count = feeds->length;
  for (size_t i = 0; i < feeds->length; i++) {
    if (!read_feed(&feeds->items[i], (*kernel)->slot_count, owner->slot_count, program, &items[i])) {
      return RTCB_MALFORMED(owner, "an argument of a step");
    }
  }
  for (int i = 0; i < (*kernel)->axis_count; i++) {
    const rtcb_json *label = rtcb_field(axes, (*kernel)->axes[i].name);
    wiring->pins.is_given[i] = label->type != RTCB_JSON_NULL;
    if (!wiring->pins.is_given[i]) continue;
    const rtcb_status status = rtcb_key_of(*kernel, &(*kernel)->axes[i], &(rtcb_label){.value = *label},
                                           &wiring->pins.keys[i]);
    if (status != RTCB_BAD_ARGUMENT) RTCB_TRY(status);
    wiring->lacks_label |= status == RTCB_BAD_ARGUMENT;
  }
  return RTCB_OK;
}

static rtcb_status read_step(const rtcbuild_kernel *owner, const rtcb_program *program, const rtcb_json *stored,
                             rtcb_arena *arena, rtcb_step *step) {
  const rtcb_json *title = rtcb_field(stored, "title"), *run = rtcb_field(stored, "run");
  const rtcb_json *condition = rtcb_field(stored, "if"), *alternatives = rtcb_field(stored, "alternatives");
  if (title->type != RTCB_JSON_STRING || run->type != RTCB_JSON_STRING || !is_offset(condition, program) ||
      alternatives->type != RTCB_JSON_LIST) {
    return RTCB_MALFORMED(owner, "a step");
  }
  rtcbuild_kernel **kernels = rtcb_allocate(arena, alternatives->length, sizeof *kernels);
  rtcb_wiring *wirings = rtcb_allocate(arena, alternatives->length, sizeof *wirings);
  if (!kernels || !wirings) return RTCB_BAD_BUNDLE;
  *step = (rtcb_step){title->text, run->text, (int)condition->integer, alternatives->length, kernels, wirings};
  for (size_t i = 0; i < step->count; i++) {
    RTCB_TRY(read_step_alternative(owner, program, &alternatives->items[i], arena, &kernels[i], &wirings[i]));
  }
  return RTCB_OK;
}

static rtcb_status make_sequence(rtcbuild_bundle *bundle, rtcb_arena *arena, const void *key, void **value) {
  const sequence_key *wanted = key;
  const rtcb_json *stored = rtcb_field(wanted->stored, "steps");
  (void)bundle;
  if (stored->type != RTCB_JSON_LIST || stored->length > RTCB_MAX_STEPS) {
    return RTCB_MALFORMED(wanted->kernel, "a variant");
  }
  rtcb_sequence *sequence = *value = rtcb_allocate(arena, 1, sizeof *sequence);
  rtcb_step *steps = rtcb_allocate(arena, stored->length, sizeof *steps);
  if (!sequence || !steps) return RTCB_BAD_BUNDLE;
  RTCB_TRY(rtcb_read_program(wanted->kernel, rtcb_field(wanted->stored, "program"), 0, &sequence->program));
  sequence->steps = steps;
  sequence->count = stored->length;
  sequence->checks = *sequence->program;
  sequence->checks.length = 0;
  while (sequence->checks.code[sequence->checks.length].op != RTCB_OP_COMMIT) sequence->checks.length++;
  for (size_t i = 0; i < sequence->count; i++) {
    RTCB_TRY(read_step(wanted->kernel, sequence->program, &stored->items[i], arena, &steps[i]));
  }
  return RTCB_OK;
}

rtcb_status rtcb_read_sequence(const rtcbuild_kernel *kernel, const rtcb_json *stored, const rtcb_sequence **sequence) {
  return rtcb_remember(kernel->bundle, make_sequence, &(sequence_key){kernel, stored}, sizeof(sequence_key), sequence);
}
