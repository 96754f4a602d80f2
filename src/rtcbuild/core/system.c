/* system.h, for POSIX. */
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif
#include "system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In glibc and musl, PTHREAD_MUTEX_INITIALIZER is all zeros. */
_Static_assert(sizeof(pthread_mutex_t) <= sizeof(rtcb_lock), "a lock must hold a mutex");

void rtcb_acquire(rtcb_lock *lock) { pthread_mutex_lock((pthread_mutex_t *)(void *)lock); }
void rtcb_release(rtcb_lock *lock) { pthread_mutex_unlock((pthread_mutex_t *)(void *)lock); }

void *rtcb_open_library(const char *name, int only_if_loaded) {
  return dlopen(name, RTLD_NOW | RTLD_LOCAL | (only_if_loaded ? RTLD_NOLOAD : 0));
}

const char *rtcb_library_error(void) { return dlerror(); }

int rtcb_find_symbol(void *library, const char *name, void *pointer) {
  void *address = dlsym(library, name);
  memcpy(pointer, &address, sizeof address); /* C has no cast from a data pointer to a function pointer. */
  return address != NULL;
}

const char rtcb_no_such_file[] = "No such file";

const char *rtcb_open_file(const char *path, int *file, int64_t *size) {
  struct stat status;
  *file = open(path, O_RDONLY | O_CLOEXEC);
  if (*file < 0 || fstat(*file, &status)) return errno == ENOENT ? rtcb_no_such_file : strerror(errno);
  *size = S_ISREG(status.st_mode) ? (int64_t)status.st_size : -1;
  return NULL;
}

const char *rtcb_read_file(int file, int64_t offset, void *out, size_t *size) {
  size_t done = 0;
  while (done < *size) {
    char *next = (char *)out + done;
    const size_t rest = *size - done;
    const ssize_t count = offset < 0 ? read(file, next, rest) : pread(file, next, rest, (off_t)offset + (off_t)done);
    if (count == 0) break;
    if (count > 0) done += (size_t)count;
    else if (errno != EINTR) return strerror(errno);
  }
  *size = done;
  return NULL;
}

void rtcb_close_file(int file) { close(file); }

const char *rtcb_setting(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

void rtcb_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
