// Lists the data members of structs. C++ cannot, so each of some names is tried on each struct.
// It follows rtcbuild_probe.cuh, and keeps the same rules. RTCB_NAMES is the number of names.

namespace rtcb_probe {

template <class...> struct rtcb_joined;
template <class rtcb_A> struct rtcb_joined<rtcb_A> : rtcb_same<rtcb_A> {};
template <long long... rtcb_A, long long... rtcb_B, class... rtcb_Rest>
struct rtcb_joined<rtcb_answer<rtcb_A...>, rtcb_answer<rtcb_B...>, rtcb_Rest...>
    : rtcb_joined<rtcb_answer<rtcb_A..., rtcb_B...>, rtcb_Rest...> {};
// Templates may nest only about 200 deep, so a long list goes several at a time.
template <long long... rtcb_A, long long... rtcb_B, class rtcb_C, class rtcb_D, class rtcb_E, class rtcb_F, class rtcb_G,
          class... rtcb_Rest>
struct rtcb_joined<rtcb_answer<rtcb_A...>, rtcb_answer<rtcb_B...>, rtcb_C, rtcb_D, rtcb_E, rtcb_F, rtcb_G, rtcb_Rest...>
    : rtcb_joined<typename rtcb_joined<rtcb_answer<rtcb_A..., rtcb_B...>, rtcb_C, rtcb_D, rtcb_E, rtcb_F, rtcb_G>::rtcb_type,
                  rtcb_Rest...> {};

// A name that is a macro keeps this form, which no struct has.
template <int> struct rtcb_name {
  template <class> struct rtcb_in : rtcb_same<rtcb_answer<>> {};
};

// By halves, for the same reason.
template <class rtcb_T, int rtcb_First, int rtcb_Count> struct rtcb_try
    : rtcb_joined<typename rtcb_try<rtcb_T, rtcb_First, rtcb_Count / 2>::rtcb_type,
                  typename rtcb_try<rtcb_T, rtcb_First + rtcb_Count / 2, rtcb_Count - rtcb_Count / 2>::rtcb_type> {};
template <class rtcb_T, int rtcb_First> struct rtcb_try<rtcb_T, rtcb_First, 1>
    : rtcb_name<rtcb_First>::template rtcb_in<rtcb_T> {};

// The members of a struct, or of an array's structs, and then a 0. Any other type has only the 0.
template <class rtcb_T, class rtcb_V = typename rtcb_bare<typename rtcb_innermost<rtcb_T>::rtcb_type>::rtcb_type,
          bool = (__is_class(rtcb_V) || __is_union(rtcb_V)) && rtcb_extent<rtcb_V>::rtcb_size != 0 &&
                 +rtcb_value<rtcb_V>::rtcb_family == rtcb_other>
struct rtcb_members : rtcb_same<rtcb_answer<0>> {};
template <class rtcb_T, class rtcb_V> struct rtcb_members<rtcb_T, rtcb_V, true>
    : rtcb_joined<typename rtcb_try<rtcb_V, 1, RTCB_NAMES>::rtcb_type, rtcb_answer<0>> {};

// One member: its name's number, its offset, the five columns of its type, and its own members.
template <int rtcb_N, long long rtcb_At, class rtcb_M, class rtcb_S = rtcb_shape<typename rtcb_bare<rtcb_M>::rtcb_type>>
struct rtcb_member
    : rtcb_joined<rtcb_answer<rtcb_N, rtcb_At, rtcb_S::rtcb_code, rtcb_S::rtcb_size, rtcb_S::rtcb_align,
                              rtcb_S::rtcb_element::rtcb_size, rtcb_S::rtcb_element::rtcb_align>,
                  typename rtcb_members<rtcb_M>::rtcb_type> {};

// Only a public data member that is neither static nor a bit-field has such an address.
template <class, class> struct rtcb_is_data {};
template <class rtcb_D, class rtcb_M, class rtcb_C> struct rtcb_is_data<rtcb_D, rtcb_M rtcb_C::*> : rtcb_same<void> {};

#define RTCB_NAME(rtcb_N, rtcb_word)                                                                                   \
  template <> struct rtcb_name<rtcb_N> {                                                                               \
    template <class, class = void> struct rtcb_in : rtcb_same<rtcb_answer<>> {};                                       \
    template <class rtcb_T>                                                                                            \
    struct rtcb_in<rtcb_T, typename rtcb_is_data<decltype(((rtcb_T*)0)->rtcb_word), decltype(&rtcb_T::rtcb_word)>::rtcb_type> { \
      enum : long long { rtcb_at = RTCB_OFFSET(rtcb_T, rtcb_word) };                                                   \
      typedef typename rtcb_member<rtcb_N, rtcb_at, decltype(((rtcb_T*)0)->rtcb_word)>::rtcb_type rtcb_type;           \
    };                                                                                                                 \
  };

// With `rtcb_Follow`, a pointer stands for what it points to.
template <bool rtcb_Follow, class rtcb_T> struct rtcb_contents : rtcb_members<rtcb_T> {};
template <class rtcb_T> struct rtcb_contents<true, rtcb_T*> : rtcb_members<rtcb_T> {};

// The number of parameters and other types, and then the members of each.
template <bool, class, class...> struct rtcb_all_members;
template <bool rtcb_Follow, class... rtcb_P, class... rtcb_More>
struct rtcb_all_members<rtcb_Follow, rtcb_signature<rtcb_P...>, rtcb_More...>
    : rtcb_joined<rtcb_answer<sizeof...(rtcb_P) + sizeof...(rtcb_More)>,
                  typename rtcb_contents<rtcb_Follow, typename rtcb_bare<rtcb_P>::rtcb_type>::rtcb_type...,
                  typename rtcb_contents<rtcb_Follow, typename rtcb_bare<rtcb_More>::rtcb_type>::rtcb_type...> {};

}  // namespace rtcb_probe
