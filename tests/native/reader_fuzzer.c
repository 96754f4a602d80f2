/* libFuzzer's target for the reader of bundles. It mends checksums and references, so that the parser is reached.
 *
 * The first byte says what the rest is:
 *   F  a whole file, as it is         I  an index           X  two bytes of size, and a page that is packed with xz
 *   anything else: an index, the names and the pages as text, with a zero byte between them
 */
#include "exercise.h"

enum { HEADER = 28, BLOCK = 4096, MOST_INPUT = 1 << 17, MOST_PARTS = 8 };

static unsigned char file[2 * MOST_INPUT];
static size_t file_size;
static tally counts;

static uint32_t crc32_of(const unsigned char *bytes, size_t size) {
  static uint32_t table[256];
  for (uint32_t i = table[255] ? 256 : 0; i < 256; i++) {
    uint32_t entry = i;
    for (int bit = 0; bit < 8; bit++) entry = entry & 1 ? 0xedb88320 ^ entry >> 1 : entry >> 1;
    table[i] = entry;
  }
  uint32_t crc = UINT32_MAX;
  while (size--) crc = table[(crc ^ *bytes++) & 255] ^ crc >> 8;
  return ~crc;
}

static void append(const void *bytes, size_t size) {
  memcpy(file + file_size, bytes, size);
  file_size += size;
}

/* Appends a section, and its reference to `text`. */
static void add_section(const uint8_t *bytes, size_t size, size_t unpacked_size, char *text, const char *after) {
  sprintf(text + strlen(text), "[%zu,%zu,%zu,%u]%s", file_size, size, unpacked_size, crc32_of(bytes, size), after);
  append(bytes, size);
}

static void seal(const void *index, size_t size, const char *rest) {
  const uint64_t offset = file_size;
  append(index, size);
  append(rest, strlen(rest));
  const uint32_t format = 2, bytes = (uint32_t)(file_size - offset), checksum = crc32_of(file + offset, bytes);
  memcpy(file, "\x89RTCB\r\n\x1a", 8);
  memcpy(file + 8, &format, 4);
  memcpy(file + 12, &offset, 8);
  memcpy(file + 20, &bytes, 4);
  memcpy(file + 24, &checksum, 4);
}

/* The index is left open by the seeds, and gets the true references last, where they count. */
static void assemble(const uint8_t *data, size_t size) {
  const uint8_t *const end = data + size, *part = memchr(data, 0, size);
  const size_t index_size = (size_t)((part ? part : end) - data);
  char rest[100 * MOST_PARTS] = ",\"names\":";
  for (int i = 0; part && i < MOST_PARTS; i++) {
    const uint8_t *start = part + 1;
    part = memchr(start, 0, (size_t)(end - start));
    const size_t length = (size_t)((part ? part : end) - start);
    add_section(start, length, length, rest, i == 0 ? ",\"pages\":[" : part ? "," : "");
  }
  seal(data, index_size, strcat(rest, "]}"));
}

static int64_t copy(void *context, const void *packed, size_t size, void *out, size_t room, bool *ended) {
  *ended = size <= room;
  memcpy(out, packed, *ended ? size : room);
  return (int64_t)(*ended ? size : room);
}

static void print_counts(void) {
  printf("kernels %ld\nimages %ld\nlookups %ld\nlaunches %ld\nrefusals %ld\n", counts.kernels, counts.images,
         counts.lookups, counts.launches, counts.refusals);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) { return atexit(print_counts); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3 || size > MOST_INPUT) return 0;
  const int mode = data[0];
  memset(file, 0, HEADER + BLOCK); /* The seeds' images all lie in this block of zeros. */
  file_size = mode == 'F' ? 0 : HEADER + BLOCK;
  if (mode == 'F') {
    append(data + 1, size - 1);
  } else if (mode == 'I') {
    seal(data + 1, size - 1, "");
  } else if (mode == 'X') {
    char index[200] = "{\"name\":\"x\",\"columns\":[],\"keys\":[[\"\",-1]],\"pages\":[";
    add_section(data + 3, size - 3, data[1] | data[2] << 8, index, "]}");
    seal(index, strlen(index), "");
  } else {
    assemble(data + 1, size - 1);
  }
  /* An exact copy, so that the sanitizer sees a read past the end. */
  void *exact = memcpy(malloc(file_size), file, file_size);
  const rtcbuild_source source = {NULL, exact, file_size, mode == 'F' || mode == 'X' ? NULL : copy, NULL};
  rtcbuild_bundle *bundle;
  if (went_well(rtcbuild_open_source(&source, &bundle), &counts)) exercise(bundle, (unsigned)mode, &counts);
  EXPECT(rtcbuild_close(bundle) == RTCBUILD_OK);
  free(exact);
  return 0;
}
