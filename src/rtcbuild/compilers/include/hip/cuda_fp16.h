// Stands in for <cuda_fp16.h>. hipRTC has __half, __half2 and their functions built in.
#pragma once
typedef __half half;
typedef __half2 half2;
