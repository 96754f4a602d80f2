/* All that the core asks of the operating system. */
#ifndef RTCB_SYSTEM_H
#define RTCB_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

/* All zeros is a lock that nobody holds. None is ever held while the host is called, since a host may have a lock of
 * its own, as Python has. */
typedef struct { uint64_t opaque[8]; } rtcb_lock;
void rtcb_acquire(rtcb_lock *lock);
void rtcb_release(rtcb_lock *lock);

/* Libraries are never closed. With `only_if_loaded`, one that the process does not have yet gives NULL. */
void *rtcb_open_library(const char *name, int only_if_loaded);
const char *rtcb_library_error(void);
/* Stores the function's address, or NULL, in the function pointer at `pointer`. Returns whether there is one. */
int rtcb_find_symbol(void *library, const char *name, void *pointer);

/* These return NULL, or why they failed. *size is -1 for a pipe, which can be read only in order, at an offset
 * of -1. */
extern const char rtcb_no_such_file[];
const char *rtcb_open_file(const char *path, int *file, int64_t *size);
/* Reads until *size bytes have come or the file ends, and leaves in *size how many came. Threads may share the file. */
const char *rtcb_read_file(int file, int64_t offset, void *out, size_t *size);
void rtcb_close_file(int file);

/* An environment variable, or NULL if it is unset or empty. */
const char *rtcb_setting(const char *name);
void rtcb_after_fork(void (*in_child)(void));

#endif
