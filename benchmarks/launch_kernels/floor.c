// The least that a launch can cost: cuLaunchKernel in a C loop, with nothing checked.
#include <stddef.h>
#include <stdint.h>

typedef int Launch(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void* stream, void** parameters, void** extra);

typedef struct {
  uint64_t x, y, z, n;
} Call;

int launch_all(Launch* launch, void* function, Call* calls, int count) {
  for (Call* call = calls; call < calls + count; call++) {
    int n = (int)call->n;
    void* parameters[] = {&call->x, &call->y, &call->z, &n};
    const int error = launch(function, (unsigned)(n + 255) / 256, 1, 1, 256, 1, 1, 0, NULL, parameters, NULL);
    if (error) return error;
  }
  return 0;
}
