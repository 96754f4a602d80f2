"""The repository's own library: its tuning file is fresh, and the variants that programs pin are still there."""

from itertools import product

import pytest

from rtcbuild.plan import plan
from rtcbuild.spec import read_spec
from rtcbuild.tuning.apply import Freshness
from rtcbuild.tuning.file import read_results
from tests.support.projects import REPOSITORY

SPEC = read_spec(REPOSITORY / "kernels.yaml")
ROWS = [*({"WIDE": True, "HELD": held} for held in (8, 16, 32)), {"WIDE": False, "HELD": 16}]
PINS = {
    "unary": [{"op": op} for op in ("relu", "silu", "gelu_tanh", "exp")],
    "binary": [{"op": op} for op in ("add", "sub", "mul", "div")],
    "cast": [{"O": dtype} for dtype in ("float16", "bfloat16", "float32")],
    **{name: [{}] for name in ("gated_silu", "row_sum", "row_max")},
    **{name: [{"BLOCKS_PER_SM": 2}, {"BLOCKS_PER_SM": 16}] for name in ("sum", "max")},
    **dict.fromkeys(("softmax", "rms_norm", "layer_norm"), ROWS),
    "transpose": [{"WIDE": True, "DOWN": True}, {"WIDE": True, "DOWN": False}, {"WIDE": False, "DOWN": True}],
}


def test_no_result_is_stale():
    freshness, results = Freshness(SPEC), read_results(REPOSITORY / "kernels.tuning.yaml")
    assert results
    assert not [(result.kernel, result.axes) for result in results if not freshness.is_fresh(result)]


def test_only_the_public_kernels_are_listed():
    assert {kernel.name for kernel in SPEC.kernels if not kernel.internal} == set(PINS)


@pytest.fixture(scope="module")
def variants():
    return plan(SPEC)


@pytest.mark.parametrize("name", PINS)
def test_each_pin_has_a_variant(variants, name):
    labels = [variant.labels for variant in variants if variant.kernel.name == name]
    for dtype, pin in product(("float16", "bfloat16", "float32"), PINS[name]):
        assert any({"T": dtype, **pin}.items() <= found.items() for found in labels), (dtype, pin)
