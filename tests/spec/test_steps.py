"""Mistakes in `steps` fail the build, with their place and what to do."""

import pytest

import rtcbuild
from tests.spec.samples import read
from tests.support.projects import make_project

SOURCE = "__global__ void k() {}"
CALL = '{x: "in float32[n]", y: "out float32[n]", work: "scratch float32[n]"}'
KERNELS = """
archs: [sm_90]
kernels:
  copy: &copy
    source: k.cu
    entry: k
    params: {MODE: [plain]}
    args: {}
    inputs: {x: "in float32[n]", y: "out float32[n]", count: int32 = 1}
    launch: {grid: 1, block: 1}
  scale: {<<: *copy, inputs: {y: "inout float32[n]", factor: float32}}
  unsized: {source: k.cu, entry: k, args: {}}
  op:
"""


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("steps: []", "from 1 to 64 steps, and it has 0"),
        (f"steps: [{'copy, ' * 65}]", "from 1 to 64 steps, and it has 65"),
        ("steps: [cop]", "unknown kernel 'cop'; did you mean 'copy'?"),
        ("steps: [{run: copy, when: n > 1}]", "unknown key 'when'"),
        ("steps: [{if: n > 1}]", "needs a value for 'run'"),
        ("steps: [copy, op]", "'op' runs itself: op -> op"),
        ("steps: [other]\n  other: {one_of: [op]}", "'op' runs itself: op -> other -> op"),
        ("steps: [copy]\n    source: k.cu", "exactly one of"),
        ("steps: [copy]\n    args: {}", "declare its whole call under 'inputs'"),
        ("steps: [copy]\n    launch: {grid: 1}", "set 'launch' on those it runs"),
        ("steps: [{run: copy, if: cc >= 90}]", "no 'cc'; use it in the kernels that the steps run"),
        ("steps: [{run: copy, if: m > 1}]", "unknown name 'm'"),
        ("steps: [{run: copy, with: {xx: x}}]", "'copy' has no argument or axis 'xx'; did you mean 'x'?"),
        ("steps: [{run: copy, with: {n: n}}]", "'copy' works 'n' out itself"),
        ("steps: [{run: copy, with: {x: wrk}}]", "unknown name 'wrk'; did you mean 'work'?"),
        ("steps: [{run: copy, with: {x: 'wrk[n]'}}]", "unknown array 'wrk'; did you mean 'work'?"),
        ("steps: [{run: copy, with: {x: 'x[m]'}}]", "unknown name 'm'"),
        ("steps: [{run: copy, with: {x: 'x[...]'}}]", "a new shape needs sizes"),
        ("steps: [{run: copy, with: {x: n}}]", "'x' of 'copy' is an array, and 'n' is not one"),
        ("steps: [{run: copy, with: {count: x}}]", "'count' of 'copy' is not an array, and 'x' is one"),
        ("steps: [{run: copy, with: {count: n / 2}}]", "gives a float where an integer is needed"),
        (
            "steps: [{run: copy, with: {MODE: plan}}]",
            "'plan' is not a label of 'MODE' in 'copy'; did you mean 'plain'?",
        ),
        ("steps: [{run: copy, with: {MODE: a if n else plain}}]", "'a' is not a label of 'MODE'"),
        ("steps: [copy, scale]", "'scale' needs 'factor', and this step has no value for it"),
        ("steps: [copy, unsized]", "'unsized' leaves its grid to the caller"),
        ("steps: [{run: copy, with: {y: x}}]", "'y' of 'copy' is written, and 'x' is an input"),
        ("steps: [{run: copy, with: {y: work}}]", "no step writes the output 'y'"),
        ("steps: [{run: copy, with: {x: work}}]", "step 1 (copy) reads 'work', which no earlier step writes;"),
        ("steps: [{run: scale, with: {factor: 2}}, copy]", "step 1 (scale) reads 'y', which no earlier step writes;"),
        (
            "params: {A: [1, 0]}\n    steps: [{run: copy, if: A, with: {y: work}}, {run: copy, with: {x: work}}]",
            "step 2 (copy) reads 'work', which no earlier step writes in op[A=0]",
        ),
    ],
    ids=lambda text: text[-40:],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, keys, words):
    project = make_project(tmp_path, f"{KERNELS}    inputs: {CALL}\n    {keys}\n", {"k.cu": SOURCE})
    with pytest.raises(rtcbuild.SpecError) as caught:
        rtcbuild.jit(project.spec)["op"]
    assert str(caught.value).startswith("kernels.yaml:1")
    assert words in str(caught.value)


def test_what_is_zeroed_needs_no_writer(tmp_path):
    call = CALL.replace("out", "out zeroed").replace("scratch", "scratch zeroed")
    steps = "[{run: scale, with: {y: work, factor: 2}}]"
    project = make_project(tmp_path, f"{KERNELS}    inputs: {call}\n    steps: {steps}\n", {"k.cu": SOURCE})
    assert "-> y" in repr(rtcbuild.jit(project.spec).op)


def nested(depth, width):
    lines = [f"  level{level}: {{steps: [{f'level{level - 1}, ' * width}]}}\n" for level in range(depth, 0, -1)]
    return "archs: [sm_90]\nkernels:\n  level0: {template: k.j2}\n" + "".join(lines)


@pytest.mark.parametrize(("depth", "width"), [(8, 1), (7, 2), (1, 64)])
def test_steps_reach_their_limits(tmp_path, depth, width):
    assert len(read(tmp_path, nested(depth, width)).kernels) == depth + 1


@pytest.mark.parametrize(
    ("depth", "width", "words"),
    [(9, 1, "limit of 8 deep"), (3000, 2, "limit of 8 deep"), (2, 16, "272 steps .* the limit is 256")],
)
def test_steps_past_their_limits_are_refused(tmp_path, depth, width, words):
    with pytest.raises(rtcbuild.SpecError, match=words):
        read(tmp_path, nested(depth, width))
