/* Arenas, and the table in which a bundle remembers all that it has read. */
#include <stdlib.h>
#include <string.h>

#include "bundle.h"

typedef struct rtcb_allocation {
  struct rtcb_allocation *previous;
  _Alignas(16) unsigned char bytes[]; /* The driver reads an ELF image in place. */
} rtcb_allocation;

void *rtcb_allocate(rtcb_arena *arena, size_t count, size_t size) {
  const int is_possible = !size || count <= (SIZE_MAX - sizeof(rtcb_allocation)) / size;
  rtcb_allocation *made = is_possible ? calloc(1, sizeof *made + count * size) : NULL;
  if (!made) {
    rtcb_fail(RTCB_BAD_BUNDLE, "out of host memory for %.0f bytes", (double)count * (double)size);
    return NULL;
  }
  made->previous = arena->last;
  arena->last = made;
  return made->bytes;
}

const char *rtcb_copy_text(rtcb_arena *arena, const char *text) {
  char *copy = rtcb_allocate(arena, strlen(text) + 1, 1);
  return copy ? strcpy(copy, text) : NULL;
}

void rtcb_free_arena(rtcb_arena *arena) {
  rtcb_allocation *next = arena->last;
  arena->last = NULL; /* First, since the arena may lie in memory of its own. */
  while (next) {
    rtcb_allocation *previous = next->previous;
    free(next);
    next = previous;
  }
}

/* Each bucket is a list that only grows, at its head. So a reader needs no lock. */
typedef struct rtcb_entry {
  struct rtcb_entry *next;
  rtcb_maker *make;
  uint64_t hash;
  size_t size;
  void *value;
  rtcb_arena arena; /* Holds the value, and this entry. */
  _Alignas(8) unsigned char key[];
} rtcb_entry;

static uint64_t hash_of(const unsigned char *key, size_t size) {
  uint64_t hash = size;
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = 0;
    if (size - at >= 8) memcpy(&word, key + at, 8);
    else memcpy(&word, key + at, size - at);
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash ^= hash >> 32;
  }
  return hash;
}

static rtcb_entry *find_entry(rtcb_entry *entry, rtcb_maker *make, uint64_t hash, const void *key, size_t size) {
  for (; entry; entry = entry->next) {
    if (entry->hash == hash && entry->make == make && entry->size == size && !memcmp(entry->key, key, size)) break;
  }
  return entry;
}

rtcb_status rtcb_remember(rtcbuild_bundle *bundle, rtcb_maker *make, const void *key, size_t size,
                          void *value_pointer) {
  const uint64_t hash = hash_of(key, size);
  _Atomic(rtcb_entry *) *bucket = &bundle->buckets[hash % RTCB_BUCKETS];
  rtcb_entry *head = atomic_load(bucket);
  rtcb_entry *found = find_entry(head, make, hash, key, size);
  if (!found) {
    rtcb_arena arena = {NULL};
    rtcb_entry *made = rtcb_allocate(&arena, 1, sizeof *made + size);
    if (!made) return RTCB_BAD_BUNDLE;
    *made = (rtcb_entry){.make = make, .hash = hash, .size = size, .arena = arena};
    memcpy(made->key, key, size);
    const rtcb_status status = make(bundle, &made->arena, made->key, &made->value);
    while (!status && !found) {
      made->next = head;
      /* If the list has grown meanwhile, another thread may have made the same thing. */
      found = atomic_compare_exchange_strong(bucket, &head, made) ? made : find_entry(head, make, hash, key, size);
    }
    if (found != made) rtcb_free_arena(&made->arena);
    if (status) return status;
  }
  memcpy(value_pointer, &found->value, sizeof found->value);
  return RTCB_OK;
}

void rtcb_forget_all(rtcbuild_bundle *bundle) {
  for (size_t i = 0; i < RTCB_BUCKETS; i++) {
    rtcb_entry *entry = atomic_load(&bundle->buckets[i]);
    while (entry) {
      rtcb_entry *next = entry->next;
      rtcb_free_arena(&entry->arena);
      entry = next;
    }
  }
}
