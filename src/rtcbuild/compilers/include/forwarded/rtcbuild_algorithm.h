// The rest of <algorithm>, from cuda/std.
#pragma once
#include <functional>
#include <iterator>
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif

namespace std {
RTCB_USE(adjacent_find) RTCB_USE(all_of) RTCB_USE(any_of) RTCB_USE(binary_search) RTCB_USE(copy) RTCB_USE(copy_backward)
RTCB_USE(copy_if) RTCB_USE(copy_n) RTCB_USE(count) RTCB_USE(count_if) RTCB_USE(equal) RTCB_USE(equal_range)
RTCB_USE(fill) RTCB_USE(fill_n) RTCB_USE(find) RTCB_USE(find_end) RTCB_USE(find_first_of) RTCB_USE(find_if)
RTCB_USE(find_if_not) RTCB_USE(for_each) RTCB_USE(for_each_n) RTCB_USE(generate) RTCB_USE(generate_n) RTCB_USE(includes)
RTCB_USE(is_heap) RTCB_USE(is_heap_until) RTCB_USE(is_partitioned) RTCB_USE(is_permutation) RTCB_USE(is_sorted)
RTCB_USE(is_sorted_until) RTCB_USE(iter_swap) RTCB_USE(lexicographical_compare) RTCB_USE(lower_bound)
RTCB_USE(make_heap) RTCB_USE(max_element) RTCB_USE(merge) RTCB_USE(min_element) RTCB_USE(minmax)
RTCB_USE(minmax_element) RTCB_USE(mismatch) RTCB_USE(move_backward) RTCB_USE(next_permutation) RTCB_USE(none_of)
RTCB_USE(partial_sort) RTCB_USE(partial_sort_copy) RTCB_USE(partition) RTCB_USE(partition_copy)
RTCB_USE(partition_point) RTCB_USE(pop_heap) RTCB_USE(prev_permutation) RTCB_USE(push_heap) RTCB_USE(remove)
RTCB_USE(remove_copy) RTCB_USE(remove_copy_if) RTCB_USE(remove_if) RTCB_USE(replace) RTCB_USE(replace_copy)
RTCB_USE(replace_copy_if) RTCB_USE(replace_if) RTCB_USE(reverse) RTCB_USE(reverse_copy) RTCB_USE(rotate)
RTCB_USE(rotate_copy) RTCB_USE(search) RTCB_USE(search_n) RTCB_USE(set_difference) RTCB_USE(set_intersection)
RTCB_USE(set_symmetric_difference) RTCB_USE(set_union) RTCB_USE(shift_left) RTCB_USE(shift_right) RTCB_USE(sort_heap)
RTCB_USE(swap_ranges) RTCB_USE(transform) RTCB_USE(unique) RTCB_USE(unique_copy) RTCB_USE(upper_bound)

// cuda/std has no sort, but a partial sort of everything is one.
template <class _It, class... _Less> __device__ constexpr void sort(_It __first, _It __last, _Less... __less) {
  ::cuda::std::partial_sort(__first, __last, __last, __less...);
}
}
