"""On a GPU, the stand-ins for torch's types give what nvcc with torch's own headers gives."""

import numpy as np
import pytest

import rtcbuild
from tests.compat.oracle import arithmetic_bundles, atomics_bundle


@pytest.fixture(scope="module")
def bundles(tmp_path_factory, capability):
    return [rtcbuild.load(path) for path in arithmetic_bundles(tmp_path_factory.mktemp("types"), capability)]


def operands():
    random = np.random.default_rng(0)
    ties = np.arange(2**20, dtype=np.uint32) << 12  # With every tie of every type, and the special values.
    edges = np.concatenate([ties[::16] - 1, ties[::16] + 1, ties[::16], ties[1::5]]).view(np.float32)
    x = np.concatenate([edges, 20 * random.standard_normal(50_000, np.float32)])
    n = random.integers(-(2**23), 2**23, len(x), np.int32) >> random.integers(0, 24, len(x), np.int32)
    return x, 3 * random.standard_normal(len(x), np.float32), n


@pytest.mark.parametrize("name", ["half", "bfloat16", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"])
def test_narrow_float_gives_torchs_results(bundles, name):
    theirs, ours = (getattr(ops, f"with_{name}")(*operands()) for ops in bundles)
    np.testing.assert_array_equal(ours, theirs)
    numbers = ~np.isnan(theirs)
    assert numbers.mean() > 0.3
    np.testing.assert_array_equal(np.signbit(ours[numbers]), np.signbit(theirs[numbers]))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int64", "float16", "bfloat16", "float32", "float64"])
def test_atomics_change_each_element_and_not_its_neighbours(tmp_path, capability, dtype):
    import ml_dtypes  # noqa: F401 (It gives NumPy bfloat16.)

    x = np.random.default_rng(0).integers(-3, 4, (30, 64)).astype(dtype)
    sums, most, least = rtcbuild.load(atomics_bundle(tmp_path, capability)).fold(x)
    wide = x.astype(np.float64)
    for result, expected in ((sums, wide.sum(0)), (most, wide.max(0, initial=0)), (least, wide.min(0, initial=0))):
        np.testing.assert_array_equal(result.astype(np.float64), expected)
