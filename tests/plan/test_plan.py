"""A spec's axes expand into the variants that it means."""

import re
from collections import Counter

import pytest

from rtcbuild.plan import plan, variant
from rtcbuild.runtime.targets import Target
from rtcbuild.spec import read_spec
from tests.spec.samples import HEAD, read, read_kernel, refusal, spec_text
from tests.support.projects import EXAMPLES

SM_80 = Target("sm_80")


def planned(root, keys, **options):
    return plan(read(root, spec_text(keys)), **options)


def images(root, keys):
    return [(*found.labels.values(), target.name) for found in planned(root, keys) for target in found.targets]


def test_the_first_example_has_68_images():
    variants = plan(read_spec(EXAMPLES / "01_first" / "kernels.yaml"))
    assert Counter(found.kernel.name for found in variants) == {"axpy": 4, "binary": 8, "transpose": 4, "fill": 1}
    assert sum(len(found.targets) for found in variants) == 68


def test_the_last_axis_varies_fastest(tmp_path):
    found = planned(tmp_path, "tune: {VEC: [8, 1], BLOCK: [256, 64]}")
    assert [tuple(each.labels.values()) for each in found] == [(8, 256), (8, 64), (1, 256), (1, 64)]
    assert (found[1].name, found[1].symbol) == ("k[VEC=8, BLOCK=64]", "k_VEC_8_BLOCK_64")


def test_exclude_takes_partial_variants_aliases_lists_and_targets(tmp_path):
    keys = """
        archs: [sm_75, sm_80]
        dtypes: [bfloat16, float64]
        tune: {B: [1, 2, 3]}
        exclude: [{T: double, B: [2, 3]}, {T: bf16, arch: 7.5}, {B: "3"}]
    """
    assert images(tmp_path, keys) == [
        ("bfloat16", 1, "sm_80"),
        ("bfloat16", 2, "sm_80"),
        ("float64", 1, "sm_75"),
        ("float64", 1, "sm_80"),
    ]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("cc >= 90", "sm_90a sm_100f"),
        ("hopper", "sm_90a"),
        ("arch == compute_80", "compute_80"),
        ('arch in ["9.0a", sm_80]', "sm_80 sm_90a"),
        ("[cc > 0, cc < 90]", "sm_80 compute_80"),
    ],
)
def test_where_sees_the_target(tmp_path, where, kept):
    keys = f"archs: [sm_80, sm_90a, sm_100f, compute_80, gfx942]\nlet: {{hopper: cc == 90}}\nwhere: {where}"
    assert images(tmp_path, keys) == [(name,) for name in kept.split()]


@pytest.mark.parametrize(
    ("axis", "where", "kept"),
    [
        ("params: {X: {add: a + b, mul: a * b}}", 'X == "mul"', ["mul"]),
        ("params: {X: [fast, slow]}", "X != fast", ["slow"]),
        ("tune: {X: {small: {M: 64}, large: {M: 128}}}", "X.M > 64", ["large"]),
        ("tune: {X: {small: 64, large: 128}}", "X * 2 == 128 and X == small", ["small"]),
        ("dtypes: {X: {h: float16, f: float32}}", 'X == "h"', ["h"]),
        ("dtypes: {X: {h: float16, f: float32}}", "X == float32", ["f"]),
        ("dtypes: {X: [float16, int8, float64]}", "X.acc == X or X in [half]", ["float16", "float64"]),
        ("params: {X: [1e-5, 0.5]}", "X < 0.1", [1e-5]),
    ],
)
def test_axes_compare_by_label_and_compute_by_value(tmp_path, axis, where, kept):
    assert [found.labels["X"] for found in planned(tmp_path, f"{axis}\nwhere: {where}")] == kept


def test_only_lets_that_need_no_call_are_known_at_build_time(tmp_path):
    keys = """
        dtypes: [float16, float64]
        let: {VEC: 16 // T.size, O: float32 if T == float16 else T, blocks: "cdiv(n, VEC)"}
        args: {n: int32}
    """
    scopes = [found.scope(SM_80) for found in planned(tmp_path, keys)]
    assert [(scope["VEC"], scope["O"].name) for scope in scopes] == [(8, "float32"), (2, "float64")]
    assert "blocks" not in scopes[0]


def test_a_failing_let_names_its_variant_unless_where_guards_it(tmp_path):
    keys = "tune: {B: [4, 0]}\nlet: {per: 8 // B}"
    assert refusal(planned, tmp_path, keys) == "kernels.yaml:6: in '8 // B': division by zero (in k[B=0] for sm_80)"
    assert images(tmp_path, keys + "\nwhere: B > 0") == [(4, "sm_80")]


def test_symbols_are_unique_c_names_whatever_the_labels(tmp_path):
    keys = f"params:\n  op: [a+b, a-b, a_b, é, è, -1, 0.5, {'x' * 300}, {'x' * 301}]"
    text = spec_text(keys) + "  k_op_a_b: {source: k.j2}\n"
    symbols = [found.symbol for found in plan(read(tmp_path, text))]
    assert len(set(symbols)) == 10
    assert all(re.fullmatch(r"k_op[A-Za-z0-9_]{1,220}", symbol) for symbol in symbols)


def test_one_of_has_no_variants_of_its_own(tmp_path):
    assert [found.name for found in plan(read(tmp_path, HEAD + "  any: {one_of: k}\n"))] == ["k"]


def test_a_kernel_is_never_dropped_silently(tmp_path):
    assert "kernels.yaml:3: no variant of 'k' is left for sm_80" in refusal(planned, tmp_path, "where: cc >= 90")


def test_targets_never_come_from_the_machine(tmp_path):
    assert "'k' has no targets" in refusal(plan, read(tmp_path, "kernels: {k: {source: k.j2}}"))


@pytest.mark.parametrize("keys", ["tune: {B: [1, 2]}", "tune: {B: [1, 2, 3]}\nwhere: B < 3"])
def test_the_limit_counts_the_images_that_are_left(tmp_path, keys):
    keys += "\narchs: [sm_80, sm_90]"
    assert len(planned(tmp_path, keys, max_images=4)) == 2
    assert "--max-images" in refusal(planned, tmp_path, keys, max_images=3)


def test_one_variant_on_demand(tmp_path):
    kernel = read_kernel(tmp_path, "dtypes: [float16]\nparams: {N: [1]}\nwhere: N < 100")
    assert variant(kernel, ["half", 7], [SM_80]).name == "k[T=float16, N=7]"
    assert variant(kernel, {"N": 100, "T": "float16"}, [SM_80]) is None
    assert "is not a label of 'T'" in refusal(variant, kernel, ["float32", 1], [SM_80])
