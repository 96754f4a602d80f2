// The rest of <type_traits>, from cuda/std. The answers derive from std's own true_type and false_type.
#pragma once
#include <cuda/std/type_traits>

#define RTCB_ASK(name)                                                                                     \
  template <class... _Ts> struct name : bool_constant<::cuda::std::name<_Ts...>::value> {};                \
  template <class... _Ts> constexpr bool name##_v = name<_Ts...>::value;
#define RTCB_CHANGE(name) RTCB_USE(name) RTCB_USE(name##_t)

namespace std {
RTCB_ASK(has_unique_object_representations) RTCB_ASK(has_virtual_destructor) RTCB_ASK(is_abstract)
RTCB_ASK(is_aggregate) RTCB_ASK(is_assignable) RTCB_ASK(is_compound) RTCB_ASK(is_copy_assignable)
RTCB_ASK(is_copy_constructible) RTCB_ASK(is_default_constructible) RTCB_ASK(is_destructible) RTCB_ASK(is_final)
RTCB_ASK(is_fundamental) RTCB_ASK(is_invocable) RTCB_ASK(is_invocable_r) RTCB_ASK(is_member_function_pointer)
RTCB_ASK(is_member_object_pointer) RTCB_ASK(is_member_pointer) RTCB_ASK(is_move_assignable)
RTCB_ASK(is_move_constructible) RTCB_ASK(is_nothrow_assignable) RTCB_ASK(is_nothrow_constructible)
RTCB_ASK(is_nothrow_copy_assignable) RTCB_ASK(is_nothrow_copy_constructible) RTCB_ASK(is_nothrow_default_constructible)
RTCB_ASK(is_nothrow_destructible) RTCB_ASK(is_nothrow_invocable) RTCB_ASK(is_nothrow_move_assignable)
RTCB_ASK(is_nothrow_move_constructible) RTCB_ASK(is_object) RTCB_ASK(is_polymorphic) RTCB_ASK(is_scalar)
RTCB_ASK(is_swappable) RTCB_ASK(is_trivially_assignable) RTCB_ASK(is_trivially_constructible)
RTCB_ASK(is_trivially_copy_assignable) RTCB_ASK(is_trivially_copy_constructible)
RTCB_ASK(is_trivially_default_constructible) RTCB_ASK(is_trivially_destructible) RTCB_ASK(is_trivially_move_assignable)
RTCB_ASK(is_trivially_move_constructible)
RTCB_CHANGE(add_cv) RTCB_CHANGE(add_lvalue_reference) RTCB_CHANGE(add_rvalue_reference) RTCB_CHANGE(add_volatile)
RTCB_CHANGE(invoke_result) RTCB_CHANGE(remove_all_extents)
RTCB_USE(extent) RTCB_USE(extent_v) RTCB_USE(rank) RTCB_USE(rank_v)
}

#undef RTCB_ASK
#undef RTCB_CHANGE
