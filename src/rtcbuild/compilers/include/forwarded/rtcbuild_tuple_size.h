// cuda/std declares tuple_size and tuple_element in std itself, for structured bindings, but not their short forms.
#pragma once
#include <cstddef>
#include <cuda/std/tuple>

namespace std {
template <class _Tp> constexpr size_t tuple_size_v = tuple_size<_Tp>::value;
template <size_t _Index, class _Tp> using tuple_element_t = typename tuple_element<_Index, _Tp>::type;
}
