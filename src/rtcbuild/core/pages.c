/* Finds records and images in a bundle's pages.
 *
 * The pages hold one sorted run of entries: for each kernel by name, its record and then its variants by number. The
 * index has the first key of each page, so finding an entry reads one or two pages, however many there are.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "bundle.h"

static rtcb_status make_page(rtcbuild_bundle *bundle, rtcb_arena *arena, const void *key, void **value) {
  const int64_t number = *(const int64_t *)key;
  const rtcb_json *page;
  char what[32];
  snprintf(what, sizeof what, "page %" PRId64, number);
  RTCB_TRY(rtcb_read_object(bundle, rtcb_item(rtcb_field(bundle->index, "pages"), number), what, arena, &page));
  *value = (void *)(uintptr_t)page;
  if (rtcb_field(page, "kernels")->type == RTCB_JSON_OBJECT) return RTCB_OK;
  return RTCB_DAMAGED(bundle, "%s is malformed", what);
}

/* How many pages start at or before this entry. UTF-8 sorts by bytes as the writer sorts by code points. */
static rtcb_status pages_up_to(const rtcbuild_bundle *bundle, const char *kernel, int64_t number, int64_t *count) {
  const rtcb_json *keys = rtcb_field(bundle->index, "keys");
  int64_t low = 0, high = keys->length;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    const rtcb_json *name = rtcb_item(&keys->items[middle], 0), *first = rtcb_item(&keys->items[middle], 1);
    if (name->type != RTCB_JSON_STRING || first->type != RTCB_JSON_INTEGER) {
      return RTCB_DAMAGED(bundle, "a key is malformed");
    }
    const int order = strcmp(name->text, kernel);
    if (order < 0 || (order == 0 && first->integer <= number)) low = middle + 1;
    else high = middle;
  }
  *count = low;
  return RTCB_OK;
}

rtcb_status rtcb_find_record(rtcbuild_bundle *bundle, const char *name, const rtcb_json **record) {
  const rtcb_json *page;
  int64_t number = 0;
  *record = &rtcb_null;
  RTCB_TRY(pages_up_to(bundle, name, RTCB_RECORD, &number));
  if (number-- == 0) return RTCB_OK;
  RTCB_TRY(rtcb_remember(bundle, make_page, &number, sizeof number, &page));
  const rtcb_json *part = rtcb_field(rtcb_field(page, "kernels"), name);
  *record = rtcb_field(part, "record");
  if (part->type == RTCB_JSON_NULL || (*record)->type == RTCB_JSON_OBJECT) return RTCB_OK;
  return RTCB_DAMAGED(bundle, "in kernel '%s', its record is malformed", name);
}

rtcb_status rtcb_each_variant(const rtcbuild_kernel *kernel, int64_t start, int64_t stop, rtcb_entry_visitor *visit,
                              void *context) {
  int64_t first = 0, end = 0;
  RTCB_TRY(pages_up_to(kernel->bundle, kernel->name, start, &first));
  RTCB_TRY(pages_up_to(kernel->bundle, kernel->name, stop - 1, &end));
  for (int64_t page_number = first ? first - 1 : 0; page_number < end; page_number++) {
    const rtcb_json *page;
    RTCB_TRY(rtcb_remember(kernel->bundle, make_page, &page_number, sizeof page_number, &page));
    const rtcb_json *part = rtcb_field(rtcb_field(page, "kernels"), kernel->name);
    const rtcb_json *numbers = rtcb_field(part, "variants"), *images = rtcb_field(part, "images");
    if (part->type == RTCB_JSON_NULL) continue;
    if (!rtcb_is_list_of(numbers, RTCB_JSON_INTEGER) || !rtcb_is_list_of(images, RTCB_JSON_LIST) ||
        numbers->length != images->length) {
      return RTCB_MALFORMED(kernel, "the list of variants");
    }
    for (size_t i = 0; i < numbers->length; i++) {
      const int64_t number = numbers->items[i].integer;
      if (number >= start && number < stop) {
        RTCB_TRY(visit(context, number, &(rtcb_stored_images){page, &images->items[i]}));
      }
    }
  }
  return RTCB_OK;
}

const rtcb_json *rtcb_column(const rtcbuild_bundle *bundle, const rtcb_json *row, const char *name) {
  const rtcb_json *columns = rtcb_field(bundle->index, "columns");
  int64_t position = (int64_t)columns->length - 1;
  while (position >= 0 && !rtcb_is_text(&columns->items[position], name)) position--;
  return rtcb_item(row, position);
}

static int is_plain_text(const rtcb_json *value) {
  if (value->type != RTCB_JSON_STRING) return 0;
  for (size_t i = 0; i < value->length; i++) {
    if ((unsigned char)value->text[i] < ' ') return 0;
  }
  return value->length > 0;
}

static int has_sound_figures(const rtcbuild_bundle *bundle, const rtcb_json *row) {
  static const char *const counts[] = {"registers",   "shared_bytes",  "stack_bytes",     "spill_bytes",
                                       "max_threads", "block_threads", "scalar_registers"};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
    const rtcb_json *figure = rtcb_column(bundle, row, counts[i]);
    if (figure->type != RTCB_JSON_NULL && (figure->type != RTCB_JSON_INTEGER || figure->integer < 0)) return 0;
  }
  return 1;
}

rtcb_status rtcb_read_image(const rtcbuild_kernel *kernel, const rtcb_stored_images *images, size_t position,
                            rtcb_image *image) {
  const rtcbuild_bundle *bundle = kernel->bundle;
  const rtcb_json *row = rtcb_item(images->rows, (int64_t)position);
  const rtcb_json *target = rtcb_column(bundle, row, "target"), *symbol = rtcb_column(bundle, row, "symbol");
  const rtcb_json *program = rtcb_column(bundle, row, "program");
  int64_t driver[2], module[3];
  if (!is_plain_text(target) || !rtcb_is_target(target->text) || !is_plain_text(symbol) ||
      !has_sound_figures(bundle, row) || program->type != RTCB_JSON_INTEGER ||
      !rtcb_read_counts(rtcb_column(bundle, row, "min_driver"), 2, driver) || driver[0] > 9999 || driver[1] > 99 ||
      !rtcb_read_counts(rtcb_column(bundle, row, "module"), 3, module)) {
    return RTCB_MALFORMED(kernel, "an image");
  }
  *image = (rtcb_image){.target = target->text, .symbol = symbol->text, .row = row,
                        .min_driver = (int)(driver[0] * 1000 + driver[1] * 10),
                        .program = rtcb_item(rtcb_field(images->page, "programs"), program->integer),
                        .place = {.start = module[1], .size = module[2]}};
  if (image->program->type != RTCB_JSON_STRING) return RTCB_MALFORMED(kernel, "an image's launch program");
  if (bundle->host) return RTCB_OK;
  rtcb_reference *block = &image->place.block;
  const rtcb_json *stored = rtcb_item(rtcb_field(images->page, "blocks"), module[0]);
  RTCB_TRY(rtcb_read_reference(bundle, stored, "a block of code", block));
  if (module[1] <= block->unpacked_size - module[2]) return RTCB_OK;
  return RTCB_MALFORMED(kernel, "an image's place in its block");
}
