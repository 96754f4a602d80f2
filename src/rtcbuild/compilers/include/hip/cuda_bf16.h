// Stands in for <cuda_bf16.h>, on hipRTC's own hip_bfloat16.
#pragma once
typedef hip_bfloat16 __nv_bfloat16, nv_bfloat16;

__device__ inline float __bfloat162float(hip_bfloat16 value) { return value; }
__device__ inline hip_bfloat16 __float2bfloat16(float value) { return hip_bfloat16(value); }
__device__ inline hip_bfloat16 __float2bfloat16_rn(float value) { return hip_bfloat16(value); }
