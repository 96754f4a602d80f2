// Stands in for <cuda_runtime.h>. hipRTC has the device side of it built in.
