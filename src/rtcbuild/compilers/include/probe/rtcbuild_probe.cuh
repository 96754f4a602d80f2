// Describes C++ types as lists of integers, which probes.py reads back from mangled names.
// It follows the user's source, whose macros are still in force, so every name here has a prefix.
// It needs only C++11, and adds nothing to the output: hence enums, since NVRTC makes a variable of each constant.

struct CUtensorMap_st;
#ifdef __CUDA_FP8_TYPES_EXIST__
struct __nv_fp8_e8m0;  // Defined from CUDA 12.8.
#endif
namespace rtcbuild { struct Layout; }

namespace rtcb_probe {

// These two are in the order of _KINDS and _FAMILIES in probes.py.
enum { rtcb_scalar, rtcb_pointer, rtcb_array, rtcb_struct };
enum { rtcb_other, rtcb_void, rtcb_layout, rtcb_tensormap, rtcb_char, rtcb_bool, rtcb_int, rtcb_uint, rtcb_float,
       rtcb_bfloat, rtcb_complex, rtcb_e4m3, rtcb_e5m2, rtcb_e8m0, rtcb_e2m1x2 };

template <long long...> struct rtcb_answer;
template <class> struct rtcb_valid { typedef void rtcb_type; };
template <class rtcb_T> struct rtcb_same { typedef rtcb_T rtcb_type; };

// What a value is: its family, the bytes in one lane, and the number of lanes.
template <int rtcb_F, int rtcb_B = 0, int rtcb_L = 1> struct rtcb_is {
  enum { rtcb_family = rtcb_F, rtcb_bytes = rtcb_B, rtcb_lanes = rtcb_L };
};
template <class rtcb_T, bool = __is_enum(rtcb_T), class = void> struct rtcb_value : rtcb_is<rtcb_other> {};
template <class rtcb_T> struct rtcb_value<rtcb_T, true> : rtcb_value<__underlying_type(rtcb_T)> {};
template <class rtcb_T, int rtcb_L>
struct rtcb_vector : rtcb_is<rtcb_value<rtcb_T>::rtcb_family, sizeof(rtcb_T), rtcb_L> {};

#define RTCB_IS(rtcb_T, ...) template <> struct rtcb_value<rtcb_T> : rtcb_is<__VA_ARGS__> {};
#define RTCB_INTEGER(rtcb_T) RTCB_IS(signed rtcb_T, rtcb_int, sizeof(rtcb_T)) RTCB_IS(unsigned rtcb_T, rtcb_uint, sizeof(rtcb_T))
RTCB_IS(void, rtcb_void)
RTCB_IS(::rtcbuild::Layout, rtcb_layout)
RTCB_IS(::CUtensorMap_st, rtcb_tensormap)
RTCB_IS(char, rtcb_char, 1)
RTCB_IS(bool, rtcb_bool, 1)
RTCB_INTEGER(char) RTCB_INTEGER(short) RTCB_INTEGER(int) RTCB_INTEGER(long) RTCB_INTEGER(long long)
RTCB_IS(char16_t, rtcb_uint, 2)
RTCB_IS(char32_t, rtcb_uint, 4)
RTCB_IS(float, rtcb_float, 4)
RTCB_IS(double, rtcb_float, 8)

#if defined(__CUDA_FP16_TYPES_EXIST__) || defined(__HIPCC_RTC__)
RTCB_IS(::__half, rtcb_float, 2)
RTCB_IS(::__half2, rtcb_float, 2, 2)
#endif
#ifdef __CUDA_BF16_TYPES_EXIST__
RTCB_IS(::__nv_bfloat16, rtcb_bfloat, 2)
RTCB_IS(::__nv_bfloat162, rtcb_bfloat, 2, 2)
#endif
#ifdef __CUDA_FP8_TYPES_EXIST__
RTCB_IS(::__nv_fp8_e4m3, rtcb_e4m3, 1) RTCB_IS(::__nv_fp8x2_e4m3, rtcb_e4m3, 1, 2) RTCB_IS(::__nv_fp8x4_e4m3, rtcb_e4m3, 1, 4)
RTCB_IS(::__nv_fp8_e5m2, rtcb_e5m2, 1) RTCB_IS(::__nv_fp8x2_e5m2, rtcb_e5m2, 1, 2) RTCB_IS(::__nv_fp8x4_e5m2, rtcb_e5m2, 1, 4)
RTCB_IS(::__nv_fp8_e8m0, rtcb_e8m0, 1)
#endif
#ifdef __CUDA_FP4_TYPES_EXIST__
RTCB_IS(::__nv_fp4x2_e2m1, rtcb_e2m1x2, 1)
#endif

#ifdef RTCB_TORCH_FLOATS
RTCB_IS(::c10::Half, rtcb_float, 2) RTCB_IS(::c10::BFloat16, rtcb_bfloat, 2)
RTCB_IS(::c10::Float8_e4m3fn, rtcb_e4m3, 1) RTCB_IS(::c10::Float8_e5m2, rtcb_e5m2, 1)
RTCB_IS(::c10::Float8_e8m0fnu, rtcb_e8m0, 1) RTCB_IS(::c10::Float4_e2m1fn_x2, rtcb_e2m1x2, 1)
#endif

#ifdef __HIPCC_RTC__
RTCB_IS(_Float16, rtcb_float, 2)
RTCB_IS(__bf16, rtcb_bfloat, 2)
RTCB_IS(::hip_bfloat16, rtcb_bfloat, 2)
template <class rtcb_T, unsigned rtcb_L> struct rtcb_value<::HIP_vector_type<rtcb_T, rtcb_L>> : rtcb_vector<rtcb_T, rtcb_L> {};
#else
#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#pragma nv_diag_suppress 1215, 1444  // CUDA 13 deprecates double4 and its like.
#endif
#define RTCB_VECTOR(rtcb_V, rtcb_T, rtcb_L) template <> struct rtcb_value<::rtcb_V> : rtcb_vector<rtcb_T, rtcb_L> {};
#define RTCB_VECTORS(rtcb_V, rtcb_T) \
  RTCB_VECTOR(rtcb_V##1, rtcb_T, 1) RTCB_VECTOR(rtcb_V##2, rtcb_T, 2) RTCB_VECTOR(rtcb_V##3, rtcb_T, 3) RTCB_VECTOR(rtcb_V##4, rtcb_T, 4)
RTCB_VECTORS(char, signed char) RTCB_VECTORS(uchar, unsigned char) RTCB_VECTORS(short, short) RTCB_VECTORS(ushort, unsigned short)
RTCB_VECTORS(int, int) RTCB_VECTORS(uint, unsigned) RTCB_VECTORS(long, long) RTCB_VECTORS(ulong, unsigned long)
RTCB_VECTORS(longlong, long long) RTCB_VECTORS(ulonglong, unsigned long long) RTCB_VECTORS(float, float) RTCB_VECTORS(double, double)
#if __CUDACC_VER_MAJOR__ >= 13
#define RTCB_WIDE(rtcb_V, rtcb_T) RTCB_VECTOR(rtcb_V##4_16a, rtcb_T, 4) RTCB_VECTOR(rtcb_V##4_32a, rtcb_T, 4)
RTCB_WIDE(long, long) RTCB_WIDE(ulong, unsigned long) RTCB_WIDE(longlong, long long) RTCB_WIDE(ulonglong, unsigned long long)
RTCB_WIDE(double, double)
#endif
#endif

// cuda::std::complex lives in a versioned namespace, so it is known by its shape. That takes in thrust::complex too.
template <template <class> class rtcb_C, class rtcb_T>
struct rtcb_value<rtcb_C<rtcb_T>, false, typename rtcb_valid<decltype(((rtcb_C<rtcb_T>*)0)->imag())>::rtcb_type>
    : rtcb_is<+rtcb_value<rtcb_T>::rtcb_family == rtcb_float && sizeof(rtcb_T) >= 4 && sizeof(rtcb_C<rtcb_T>) == 2 * sizeof(rtcb_T)
                  ? rtcb_complex : rtcb_other, 2 * sizeof(rtcb_T)> {};

// Size and alignment; 0 for void, functions and incomplete types.
template <class, class = void> struct rtcb_extent { enum { rtcb_size = 0, rtcb_align = 0 }; };
template <class rtcb_T> struct rtcb_extent<rtcb_T, typename rtcb_valid<char[sizeof(rtcb_T[1])]>::rtcb_type> {
  enum : long long { rtcb_size = sizeof(rtcb_T), rtcb_align = alignof(rtcb_T) };
};

template <class rtcb_T> struct rtcb_bare : rtcb_same<rtcb_T> {};
template <class rtcb_T> struct rtcb_bare<const rtcb_T> : rtcb_bare<rtcb_T> {};
template <class rtcb_T> struct rtcb_bare<volatile rtcb_T> : rtcb_bare<rtcb_T> {};
template <class rtcb_T> struct rtcb_bare<const volatile rtcb_T> : rtcb_bare<rtcb_T> {};
template <class rtcb_T> struct rtcb_bare<rtcb_T* __restrict__> : rtcb_same<rtcb_T*> {};
template <class> struct rtcb_referent;
template <class rtcb_T> struct rtcb_referent<rtcb_T&> : rtcb_same<rtcb_T> {};
template <class rtcb_T> struct rtcb_innermost : rtcb_same<rtcb_T> {};
template <class rtcb_T, decltype(sizeof 0) rtcb_N> struct rtcb_innermost<rtcb_T[rtcb_N]> : rtcb_innermost<rtcb_T> {};
template <class> struct rtcb_const { enum { rtcb_flag = 0 }; };
template <class rtcb_T> struct rtcb_const<const rtcb_T> { enum { rtcb_flag = 1 }; };

// A type of kind K that holds or points to values of type E.
template <int rtcb_K, class rtcb_T, class rtcb_E, class rtcb_V = typename rtcb_bare<typename rtcb_innermost<rtcb_E>::rtcb_type>::rtcb_type>
struct rtcb_of : rtcb_extent<rtcb_T> {
  typedef rtcb_value<rtcb_V> rtcb_what;
  typedef rtcb_extent<rtcb_V> rtcb_element;
  enum { rtcb_code = rtcb_K + 4 * rtcb_const<rtcb_E>::rtcb_flag + 8 * rtcb_what::rtcb_lanes
                     + 256 * rtcb_what::rtcb_family + 65536 * rtcb_what::rtcb_bytes };
};
template <class rtcb_T> struct rtcb_shape
    : rtcb_of<+rtcb_value<rtcb_T>::rtcb_family < rtcb_char ? rtcb_struct : rtcb_scalar, rtcb_T, rtcb_T> {};
template <class rtcb_E> struct rtcb_shape<rtcb_E*> : rtcb_of<rtcb_pointer, void*, rtcb_E> {};
template <class rtcb_E> struct rtcb_shape<rtcb_E&> : rtcb_of<rtcb_pointer, void*, rtcb_E> {};
template <class rtcb_E, decltype(sizeof 0) rtcb_N> struct rtcb_shape<rtcb_E[rtcb_N]> : rtcb_of<rtcb_array, rtcb_E[rtcb_N], rtcb_E> {};

template <long long rtcb_N> struct rtcb_integer { enum : long long { rtcb_number = rtcb_N }; };

// Numbers of any meaning, then five columns with a row for each type.
template <class, class...> struct rtcb_table;
template <long long... rtcb_N, class... rtcb_S> struct rtcb_table<rtcb_answer<rtcb_N...>, rtcb_S...>
    : rtcb_same<rtcb_answer<rtcb_N..., rtcb_S::rtcb_code..., rtcb_S::rtcb_size..., rtcb_S::rtcb_align...,
                            rtcb_S::rtcb_element::rtcb_size..., rtcb_S::rtcb_element::rtcb_align...>> {};

template <int rtcb_I, class rtcb_T, class... rtcb_Rest> struct rtcb_nth : rtcb_nth<rtcb_I - 1, rtcb_Rest...> {};
template <class rtcb_T, class... rtcb_Rest> struct rtcb_nth<0, rtcb_T, rtcb_Rest...> : rtcb_same<rtcb_T> {};

template <class... rtcb_P> struct rtcb_signature {
  // Past the end it is void, so that asking there fails as a missing field does.
  template <int rtcb_I> using rtcb_parameter = typename rtcb_nth<rtcb_I < sizeof...(rtcb_P) ? rtcb_I : sizeof...(rtcb_P), rtcb_P..., void>::rtcb_type;
  template <class rtcb_Numbers, class... rtcb_More>
  using rtcb_describe = typename rtcb_table<rtcb_Numbers, rtcb_shape<typename rtcb_bare<rtcb_P>::rtcb_type>...,
                                            rtcb_shape<typename rtcb_bare<rtcb_More>::rtcb_type>...>::rtcb_type;
};
template <class... rtcb_P> __host__ __device__ rtcb_signature<rtcb_P...> rtcb_signature_of(void (*)(rtcb_P...));

#ifdef __clang__
#define RTCB_OFFSET(rtcb_T, ...) __builtin_offsetof(rtcb_T, __VA_ARGS__)
#else
#define RTCB_OFFSET(rtcb_T, ...) (long long)__INTADDR__(&((rtcb_T*)0)->__VA_ARGS__)
#endif

// Declares a field's type as `rtcb_N`, and its offset as `rtcb_N_at`. Access is not checked in an explicit
// instantiation, so the field may be private. The friend that it defines hands the answer out, which takes C++14,
// and a compiler that takes an offset as a template argument.
#if __cplusplus >= 201402L && !(__CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 4)
template <class rtcb_T, long long rtcb_At> struct rtcb_field : rtcb_same<rtcb_T> { enum : long long { rtcb_at = rtcb_At }; };
template <class rtcb_Tag> struct rtcb_key { friend auto rtcb_unlock(rtcb_key); };
template <class rtcb_Tag, class rtcb_T, long long rtcb_At> struct rtcb_reveal {
  friend auto rtcb_unlock(rtcb_key<rtcb_Tag>) { return rtcb_field<rtcb_T, rtcb_At>(); }
};
#define RTCB_FIELD(rtcb_N, rtcb_T, rtcb_At)                                                                           \
  struct rtcb_N##_tag;                                                                                                \
  template struct rtcb_probe::rtcb_reveal<rtcb_N##_tag, rtcb_T, rtcb_At>;                                             \
  typedef decltype(rtcb_unlock(rtcb_probe::rtcb_key<rtcb_N##_tag>())) rtcb_N##_field;                                 \
  typedef rtcb_N##_field::rtcb_type rtcb_N;                                                                           \
  enum { rtcb_N##_at = rtcb_N##_field::rtcb_at };
#else
#define RTCB_FIELD(rtcb_N, rtcb_T, rtcb_At) typedef rtcb_T rtcb_N; enum { rtcb_N##_at = rtcb_At };
#endif

// The carriers, whose mangled names hold an answer.
#if defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
template <class> __global__ void rtcb_carrier();
#else
template <int, class> __device__ const volatile void* rtcb_carrier;
#endif

}  // namespace rtcb_probe
