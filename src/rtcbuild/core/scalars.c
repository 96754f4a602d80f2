/* Turns a number into the bytes of a dtype. The host is little-endian, as every GPU is. */
#include <math.h>
#include <string.h>

#include "core.h"

/* Rounds to the nearest value of a small float type, ties to even. Returns -1 for what the type cannot hold. */
static int64_t narrow(double value, int exponent_bits, int mantissa_bits, int has_infinity) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const int64_t sign = (int64_t)(bits >> 63) << (exponent_bits + mantissa_bits);
  const int64_t all_ones = (INT64_C(1) << (exponent_bits + mantissa_bits)) - 1;
  const int64_t infinity = all_ones >> mantissa_bits << mantissa_bits;
  if (isnan(value)) return sign | all_ones;
  if (isinf(value)) return has_infinity ? sign | infinity : -1;

  const int bias = (1 << (exponent_bits - 1)) - 1, exponent = (int)(bits >> 52 & 0x7ff) - 1023 + bias;
  const int dropped = 52 - mantissa_bits + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 53) return sign;
  const uint64_t significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
  const uint64_t rest = significand & ((UINT64_C(1) << dropped) - 1), half = UINT64_C(1) << (dropped - 1);
  int64_t rounded = (int64_t)(significand >> dropped);
  rounded += rest > half || (rest == half && (rounded & 1));
  /* The leading bit of a normal number adds the last 1 to the exponent, and a carry moves up into it. */
  if (exponent > 1) rounded += (int64_t)(exponent - 1) << mantissa_bits;
  return rounded < (has_infinity ? infinity : all_ones) ? sign | rounded : -1;
}

/* float8_e8m0fnu is an exponent alone. Libraries round to it in different ways, so only its own values are taken. */
static int pack_exponent(double value, unsigned char *out) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const int64_t exponent = (int64_t)(bits >> 52) - 1023 + 127; /* A sign bit puts it out of range. */
  const int is_power_of_two = (bits << 12) == 0;
  *out = isnan(value) ? 255 : (unsigned char)exponent;
  return isnan(value) || (is_power_of_two && exponent >= 0 && exponent < 255);
}

static int pack_real(double value, int dtype, unsigned char *out) {
  int64_t bits;
  switch (dtype) {
    case RTCB_FLOAT64: memcpy(out, &value, 8); return 1;
    case RTCB_FLOAT8_E8M0FNU: return pack_exponent(value, out);
    case RTCB_FLOAT4_E2M1FN_X2: return 0; /* It is two numbers. */
    case RTCB_FLOAT32: bits = narrow(value, 8, 23, 1); break;
    case RTCB_FLOAT16: bits = narrow(value, 5, 10, 1); break;
    case RTCB_BFLOAT16: bits = narrow(value, 8, 7, 1); break;
    case RTCB_FLOAT8_E5M2: bits = narrow(value, 5, 2, 1); break;
    default: bits = narrow(value, 4, 3, 0);
  }
  memcpy(out, &bits, rtcb_dtype_sizes[dtype]);
  if (bits < 0) return 0;
  const int64_t all_but_sign = (INT64_C(1) << (8 * rtcb_dtype_sizes[dtype] - 1)) - 1;
  return value != 0 && !(bits & all_but_sign) ? RTCB_PACKED_AS_ZERO : 1;
}

static int pack_integer(const rtcb_value *value, int dtype, unsigned char *out) {
  static const struct { int64_t least, most; } limits[] = {
      {0, 1},         {INT8_MIN, INT8_MAX}, {INT16_MIN, INT16_MAX}, {INT32_MIN, INT32_MAX}, {INT64_MIN, INT64_MAX},
      {0, UINT8_MAX}, {0, UINT16_MAX},      {0, UINT32_MAX},        {0, INT64_MAX}};
  const int fits = value->kind == RTCB_INTEGER
                       ? value->integer >= limits[dtype].least && value->integer <= limits[dtype].most
                       : value->kind == RTCB_UNSIGNED && dtype == RTCB_UINT64;
  if (!fits) return 0;
  /* Sizes that the compiler knows become single moves. */
  switch (rtcb_dtype_sizes[dtype]) {
    case 8: memcpy(out, &value->integer, 8); break;
    case 4: memcpy(out, &value->integer, 4); break;
    case 2: memcpy(out, &value->integer, 2); break;
    default: memcpy(out, &value->integer, 1);
  }
  return 1;
}

int rtcb_pack_scalar(const rtcb_value *value, int dtype, void *out) {
  if (dtype <= RTCB_UINT64) return pack_integer(value, dtype, out);
  const int is_complex = dtype == RTCB_COMPLEX64 || dtype == RTCB_COMPLEX128;
  double real;
  switch (value->kind) {
    case RTCB_INTEGER: real = (double)value->integer; break;
    case RTCB_UNSIGNED: real = (double)(uint64_t)value->integer; break;
    case RTCB_HUGE: case RTCB_REAL: case RTCB_COMPLEX: real = value->real; break;
    default: return 0;
  }
  if ((value->kind == RTCB_HUGE && isinf(real)) || (value->kind == RTCB_COMPLEX && !is_complex)) return 0;
  if (!is_complex) return pack_real(real, dtype, out);
  const int part = dtype == RTCB_COMPLEX64 ? RTCB_FLOAT32 : RTCB_FLOAT64;
  const double imaginary = value->kind == RTCB_COMPLEX ? value->imaginary : 0;
  const int first = pack_real(real, part, out);
  const int second = pack_real(imaginary, part, (unsigned char *)out + rtcb_dtype_sizes[part]);
  if (!first || !second) return 0;
  return first > second ? first : second;
}
