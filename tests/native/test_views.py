"""What the launcher works out from shapes and strides, against listing every element."""

import itertools
import math
import random
from ctypes import byref, c_int64, c_uint64

import numpy as np

from rtcbuild.runtime.dtypes import CODES

BASE = 1 << 40


class View:
    """An array as the core sees it, and the long way round to its elements."""

    def __init__(self, core, shape, strides, start=0, size=1):
        self.shape, self.strides, self.start, self.size = shape, strides, start, size
        self._lists = [(c_int64 * len(numbers))(*numbers) for numbers in (shape, strides)]
        self.value = (c_int64 * 16)()
        assert core.rtcb_set_array(
            self.value, c_uint64(BASE + start), CODES[f"int{8 * size}"], len(shape), *self._lists
        )

    @classmethod
    def of(cls, core, array, owner):
        strides = [stride // array.itemsize for stride in array.strides]
        return cls(core, array.shape, strides, array.ctypes.data - owner.ctypes.data, array.itemsize)

    def __repr__(self):
        return f"View({self.shape}, {self.strides}, start={self.start}, size={self.size})"

    def offsets(self):
        indices = itertools.product(*map(range, self.shape))
        return [sum(i * stride for i, stride in zip(index, self.strides, strict=True)) for index in indices]

    def elements(self):
        return [self.start + offset * self.size for offset in self.offsets()]

    def bytes(self):
        return {element + byte for element in self.elements() for byte in range(self.size)}


def any_view(core, rng):
    shape = [rng.choice((0, *[1, 2, 3, 4] * 5)) for _ in range(rng.randint(0, 3))]
    strides = [rng.choice((-12, -6, -1, 0, 1, 1, 2, 3, 4, 6, 12, 24)) for _ in shape]
    if rng.random() < 0.4:
        strides = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    return View(core, shape, strides, rng.choice((0, rng.randint(-20, 20))), rng.choice((1, 1, 1, 2, 4)))


def test_arrays_that_share_a_byte_are_never_taken_for_separate(core):
    rng, separate, missed = random.Random(0), 0, 0
    for _ in range(20_000):
        a, b = any_view(core, rng), any_view(core, rng)
        if a.bytes() & b.bytes():
            assert core.rtcb_overlap(a.value, b.value), (a, b)
        else:
            separate += 1
            missed += core.rtcb_overlap(a.value, b.value)
    assert missed < separate / 4  # Doubt counts as overlap, but "always" would be no test.


def test_separate_blocks_of_one_array_are_accepted(core):
    owner = np.zeros((3, 4, 6), np.int32)
    parts = [np.s_[..., :2], np.s_[..., 2:]], [np.s_[:, :1], np.s_[:, 1:]], [np.s_[..., ::2], np.s_[..., 1::2]]
    for (first, second), turn in itertools.product(parts, (np.asarray, np.transpose, np.flip)):
        a, b = View.of(core, turn(owner[first]), owner), View.of(core, owner[second], owner)
        assert not core.rtcb_overlap(a.value, b.value), (a, b)


def test_in_place_means_the_same_elements_in_the_same_order(core):
    rng, same = random.Random(1), 0
    for _ in range(20_000):
        a, b = any_view(core, rng), any_view(core, rng)
        assert core.rtcb_same_elements(a.value, a.value)
        if a.elements() and b.elements() and core.rtcb_same_elements(a.value, b.value):
            assert (a.elements(), a.size) == (b.elements(), b.size), (a, b)
            same += 1
    assert same > 100


def test_array_that_repeats_an_element_is_never_writable(core):
    rng = random.Random(2)
    for view in (any_view(core, rng) for _ in range(10_000)):
        if len(set(view.offsets())) < len(view.offsets()):
            assert core.rtcb_overlaps_itself(view.value), view


def test_any_slice_of_an_array_in_any_order_is_writable(core):
    rng, owner = random.Random(3), np.zeros((4, 5, 7), np.int16)
    for _ in range(2000):
        index = tuple(slice(rng.choice((None, 1, 2)), None, rng.choice((1, 2, 3, -1, -2))) for _ in range(3))
        view = View.of(core, owner[index].transpose(rng.sample(range(3), 3)), owner)
        assert not core.rtcb_overlaps_itself(view.value), view


def test_merged_stride_exists_exactly_where_the_elements_are_evenly_spaced(core):
    rng, stride = random.Random(4), c_int64()
    for view in (any_view(core, rng) for _ in range(10_000)):
        if steps := {b - a for a, b in itertools.pairwise(view.offsets())}:
            merged = core.rtcb_merged_stride(view.value, 0, len(view.shape), byref(stride))
            assert steps == {stride.value} if merged else len(steps) > 1, view


def offsets_by_layout(core, view, indices):
    found = (c_int64 * len(indices))()
    fits = core.probe_offsets(view.value, len(indices), (c_int64 * len(indices))(*indices), found)
    return list(found) if fits else None


def test_layout_finds_every_element_of_a_small_view(core):
    rng, merged = random.Random(5), 0
    for _ in range(600):
        shape = [rng.choice((1, 2, 2, 3) if rng.random() < 0.5 else (1, 2)) for _ in range(rng.randint(0, 11))]
        strides = [math.prod(shape[i + 1 :]) * rng.choice((1, 1, 1, 2, -1, 0)) for i in range(len(shape))]
        view = View(core, shape, strides)
        found = offsets_by_layout(core, view, range(math.prod(shape)))
        assert found == view.offsets() or (found is None and sum(size > 1 for size in shape) > 8), view
        merged += len(shape) > 8 and found is not None
    assert merged > 50


def hard_sizes(rng, bits):
    near_powers = [2**n + step for n in range(1, bits) for step in (-1, 0, 1)]
    return [*range(1, 200), *near_powers, *(rng.getrandbits(rng.randint(1, bits)) + 1 for _ in range(1000))]


def hard_indices(rng, divisor, limit):
    """A multiplier that is slightly off shows first on either side of the largest multiples."""
    multiples = (divisor, (limit - 1) // divisor * divisor, rng.randrange(limit) // divisor * divisor)
    return [n for n in (limit - 1, *(m + step for m in multiples for step in (-1, 0, 1))) if 0 <= n < limit]


def test_layout_divides_any_index_exactly(core):
    rng = random.Random(6)
    for divisor in hard_sizes(rng, 56):
        view = View(core, [divisor], [1])
        for index in hard_indices(rng, divisor, 2**63):
            assert core.probe_divide(view.value, c_int64(index)) == index // divisor, (index, divisor)


def test_layout_finds_elements_of_huge_views_on_both_sides_of_the_32_bit_limit(core):
    rng = random.Random(7)
    for columns, most in itertools.product(hard_sizes(rng, 33), (2**31 - 1, 2**32 - 1, 2**33, 2**54)):
        rows = max(most // columns, 1)
        indices = hard_indices(rng, columns, rows * columns)
        transposed = [index // columns + index % columns * rows for index in indices]
        assert offsets_by_layout(core, View(core, [rows, columns], [1, rows]), indices) == transposed, (rows, columns)
