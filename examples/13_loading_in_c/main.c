/* Opens a bundle at run time, prints what serves a capability, and launches one of its kernels.
 *
 *   rtcbuild build ../01_first/kernels.yaml -o build/first.rtcb
 *   rtcbuild export --runtime build
 *   nvcc -Ibuild main.c build/rtcbuild.c -o build/serve
 *   build/serve build/first.rtcb 9.0
 *
 * Only this file needs the CUDA runtime, for its memory. Without a GPU it prints, and stops there.
 */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#include "rtcbuild.h"

enum { N = 1000 };

static void check(rtcbuild_status status) {
  if (status == RTCBUILD_OK) return;
  fprintf(stderr, "%s\n", rtcbuild_error());
  exit(1);
}

static void print_image(void *context, const rtcbuild_image *image) {
  (void)context;
  if (image->registers < 0) printf("  %s: %s\n", image->variant, image->target);
  else printf("  %s: %s, %d registers\n", image->variant, image->target, (int)image->registers);
}

static void print_kernels(rtcbuild_bundle *ops, const char *capability) {
  const char *const *names;
  size_t count;
  check(rtcbuild_kernels(ops, &names, &count));
  for (size_t i = 0; i < count; i++) {
    rtcbuild_kernel *kernel;
    check(rtcbuild_find(ops, names[i], &kernel));
    puts(rtcbuild_signature(kernel));
    check(rtcbuild_each_image(kernel, capability, 0, print_image, NULL));
  }
}

/* Squares the numbers up to N, and returns how many results are wrong. */
static int square(rtcbuild_kernel *binary) {
  float *x, *z;
  if (cudaMallocManaged((void **)&x, N * sizeof *x, cudaMemAttachGlobal) ||
      cudaMallocManaged((void **)&z, N * sizeof *z, cudaMemAttachGlobal)) {
    return N;
  }
  for (int i = 0; i < N; i++) x[i] = (float)i;
  const rtcbuild_argument args[] = {
      rtcbuild_array_arg("x", rtcbuild_vector(x, RTCBUILD_FLOAT32, N)),
      rtcbuild_array_arg("y", rtcbuild_vector(x, RTCBUILD_FLOAT32, N)),
      rtcbuild_array_arg("z", rtcbuild_vector(z, RTCBUILD_FLOAT32, N)),
      rtcbuild_label_arg("op", "mul"),
  };
  check(rtcbuild_call(binary, args, 4, NULL));
  if (cudaDeviceSynchronize()) return N;
  int wrong = 0;
  for (int i = 0; i < N; i++) wrong += z[i] != (float)(i * i);
  cudaFree(x);
  cudaFree(z);
  return wrong;
}

int main(int argc, char **argv) {
  rtcbuild_bundle *ops;
  rtcbuild_kernel *binary;
  int gpus = 0, wrong = 0;
  if (argc != 3) {
    fprintf(stderr, "usage: %s BUNDLE CAPABILITY\n", argv[0]);
    return 2;
  }
  check(rtcbuild_open(argv[1], &ops));
  print_kernels(ops, argv[2]);
  if (cudaGetDeviceCount(&gpus) || !gpus) {
    puts("There is no GPU here to launch on.");
  } else {
    check(rtcbuild_find(ops, "binary", &binary));
    wrong = square(binary);
    printf("%d of %d results are wrong.\n", wrong, N);
  }
  check(rtcbuild_close(ops));
  return wrong != 0;
}
