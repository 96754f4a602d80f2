/* `threads BUNDLE ROUNDS`: in each round, threads meet a newly opened bundle together, while others open and close theirs. */
#include <pthread.h>

#include "exercise.h"

enum { THREADS = 6 };

static const char *path;
static rtcbuild_bundle *shared;
static pthread_barrier_t start;
static tally counts[THREADS];

static void *work(void *argument) {
  const unsigned index = (unsigned)(uintptr_t)argument;
  rtcbuild_bundle *own = NULL;
  pthread_barrier_wait(&start);
  if (index >= THREADS - 2) EXPECT(!rtcbuild_open(path, &own));
  for (unsigned pick = index / 2; pick < 4; pick++) exercise(own ? own : shared, pick, &counts[index]);
  EXPECT(!rtcbuild_close(own));
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[THREADS];
  long launches = 0;
  path = argv[1];
  pthread_barrier_init(&start, NULL, THREADS);
  for (int round = 0; round < atoi(argv[2]); round++) {
    EXPECT(!rtcbuild_open(path, &shared));
    for (uintptr_t i = 0; i < THREADS; i++) EXPECT(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    EXPECT(!rtcbuild_close(shared));
  }
  for (int i = 0; i < THREADS; i++) launches += counts[i].launches;
  printf("%ld\n", launches);
  return 0;
}
