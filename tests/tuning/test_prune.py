"""Pruning leaves out the losers that another variant is shown to stand in for, and no others."""

import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rtcbuild.plan import plan
from rtcbuild.runtime.targets import Target
from rtcbuild.spec import read_spec
from rtcbuild.spec.expressions import parse
from rtcbuild.spec.model import Location
from rtcbuild.tuning import apply_tuning, tuning_path
from rtcbuild.tuning.apply import Freshness
from rtcbuild.tuning.file import write_results
from rtcbuild.tuning.implication import follows
from rtcbuild.tuning.results import Result, Winner
from tests.support.projects import make_project

SPEC = """
archs: [sm_80, sm_90]
kernels:
  k:
    source: k.cu
    tune: {{V: [8, 4, 2, 1]}}
    args:
      x: {x}
    launch: {launch}
    {more}
"""


def kept(folder, winner, more="", x="in float32[n]", launch="{grid: n, block: 32 * V}"):
    spec = read_spec(make_project(folder, SPEC.format(x=x, launch=launch, more=more), {"k.cu": ""}).spec)
    fingerprint = Freshness(spec).fingerprint("k", {}, Target("sm_90"))
    gpu = {"gpu": "H100", "capability": "9.0", "target": "sm_90"}
    result = Result(**gpu, kernel="k", axes={}, fingerprint=fingerprint, winners=(Winner(choice={"V": winner}),))
    write_results(tuning_path(spec), [result])
    tuned = apply_tuning(spec, plan(spec), prune=True)
    assert not tuned.warnings
    return [variant.labels["V"] for variant in tuned.variants]


@pytest.mark.parametrize(
    ("winner", "keys", "expected"),
    [
        (4, {}, [4]),
        (8, {"more": "when: n % V == 0 and aligned(x, 4 * V)"}, [8, 1]),
        (1, {"more": "when: n % V == 0 and aligned(x, 4 * V)"}, [1]),
        (2, {"more": "when: n <= 1024 * V"}, [8, 2]),
        (2, {"more": "when: n // V == 7"}, [8, 4, 2, 1]),
        (8, {"x": '{type: "in float32[n]", align: 4 * V}'}, [8, 1]),
        (8, {"more": "exclude: [{V: 8, arch: sm_80}]"}, [8, 4]),
        (8, {"more": "exclude: [{V: 2, arch: sm_90}]"}, [8, 2]),
        (8, {"launch": "{grid: n, block: 32, shared: n * V}"}, [8, 1]),
        (1, {"launch": '{grid: "max(1, min(n, V * sm_count))", block: 32}'}, [1]),
        (1, {"launch": '{grid: [1, "cdiv(n, V)"], block: 32}'}, [8, 1]),
    ],
)
def test_a_fallback_stays_for_every_call_that_worked(tmp_path, winner, keys, expected):
    assert kept(tmp_path, winner, **keys) == expected


def test_without_results_nothing_is_pruned_and_the_build_says_so(tmp_path):
    text = SPEC.format(x="in float32[n]", launch="{size: n}", more="")
    spec = read_spec(make_project(tmp_path, text, {"k.cu": ""}).spec)
    tuned = apply_tuning(spec, plan(spec), prune=True)
    assert len(tuned.variants) == 4 and "run `rtcbuild tune`" in tuned.warnings[0]


NUMBERS = st.sampled_from("1248")
SIZES = st.recursive(
    st.sampled_from("nm") | NUMBERS,
    lambda inner: (
        st.builds(str.format, st.sampled_from(["min({}, {})", "max({}, {})", "({} * {})"]), inner, inner)
        | st.builds("cdiv({}, {})".format, inner, NUMBERS)
    ),
    max_leaves=2,
)
CONDITIONS = st.recursive(
    st.builds("{} % {} == 0".format, SIZES, NUMBERS)
    | st.builds("{} {} {}".format, SIZES, st.sampled_from(["<", "<=", ">", ">="]), SIZES),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner),
    max_leaves=2,
)


@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(CONDITIONS, min_size=20, max_size=20))
def test_what_is_shown_to_follow_does(conditions):
    trees = {text: parse(text, Location("test", 1)).tree for text in conditions}
    for fact, condition in itertools.permutations(trees, 2):
        if follows(trees[condition], [trees[fact]]):
            holds = eval(f"lambda n, m: not ({fact}) or ({condition})", {"cdiv": lambda a, b: -(-a // b)})
            assert all(holds(n, m) for n in range(18) for m in range(18)), (fact, condition)
