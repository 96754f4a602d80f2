// Thrust's own <thrust/complex.h>, whose few host functions NVRTC would refuse. Here they are device functions.
#pragma once
#include <cfloat>
#include <complex>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <thrust/detail/config.h>
#include <thrust/detail/type_traits.h>

#pragma push_macro("__host__")
#undef __host__
#define __host__
#include_next <thrust/complex.h>
#pragma pop_macro("__host__")
