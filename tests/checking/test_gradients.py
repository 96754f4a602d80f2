"""`rtcbuild test` holds a backward against differences of the reference."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rtcbuild.checking.cases import Case
from rtcbuild.checking.differences import Differences
from rtcbuild.checking.gradients import PreparedGradient
from rtcbuild.checking.images import BuiltGroup, GroupImage
from rtcbuild.plan import plan
from rtcbuild.plan.groups import Group, groups
from rtcbuild.spec import read_spec
from tests.checking.backward.actor import assert_found
from tests.checking.planted import edit, play
from tests.support.projects import Project, make_project

SIZE = 5000


@pytest.fixture
def project(tmp_path):
    return Project(shutil.copytree(Path(__file__).with_name("backward"), tmp_path / "backward"))


@pytest.fixture
def sound(project):
    edit(
        project, "kernels.yaml", ", wrong_sign: 1, missing_term: 2, swapped: 3, one_wrong_element: 4, skips_last: 5", ""
    )
    edit(project, "kernels.yaml", "[float16, float32]", "[float32]")
    return project


def test_planted_mistakes_are_found_and_blamed_on_the_backward(stand_in_library, project):
    process = play(stand_in_library, project, "test", "--junit", "report.xml", "--arch", "sm_90", "-j1")
    assert process.returncode == 1, process.stderr
    assert_found(project.root / "report.xml")
    assert "skipped:" not in process.stdout


def test_backward_of_a_one_of_is_tested(stand_in_library, sound):
    backward = "    backward: {run: gated_back, with: {dy: grad(y)}, gives: {x: dx, w: dw}}\n"
    edit(sound, "kernels.yaml", backward, "")
    edit(sound, "kernels.yaml", "kernels:\n", f"kernels:\n  either:\n    one_of: [gated]\n{backward}")
    process = play(stand_in_library, sound, "test", "--kernel", "either", "-j1")
    assert process.returncode == 0 and "either.backward[T=float32, BUG=none]: ok" in process.stderr, process.stderr


def test_reference_that_rounds_its_result_is_blamed(stand_in_library, sound):
    edit(sound, "reference.py", "x * x * w + z", "(x * x * w + z).astype('float32')")
    process = play(stand_in_library, sound, "test", "-j1")
    assert process.returncode == 1 and "gives float32 for 'y', and differences need float64" in process.stdout


SOFTMAX = """
archs: [sm_90]
x-kernel: &kernel {source: k.cu, launch: {grid: 1, block: 1}}
kernels:
  softmax:
    <<: *kernel
    args: {x: "in float16[2, 2]", y: "out float16[2, 2]"}
    backward: {run: back, with: {dy: grad(y)}, gives: {x: dx}}
    test: {reference: "reference.py:softmax", ranges: {x: [-4, 4]}}
  back:
    <<: *kernel
    args: {y: "in float16[2, 2]", dy: "in float16[2, 2]", dx: "out float16[2, 2]"}
"""


@pytest.mark.parametrize("is_whole", [True, False])
def test_rounding_of_a_saved_output_is_allowed_for_where_terms_cancel(driver, tmp_path, is_whole):
    files = {
        "k.cu": "__global__ void softmax(void*, void*) {}\n__global__ void back(void*, void*, void*) {}",
        "reference.py": "import numpy as np\nsoftmax = lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)",
    }
    project = make_project(tmp_path, SOFTMAX, files)
    bundle, spec = project.build(), read_spec(project.spec)

    def act(launch):
        y, dy, dx = (driver.memory(launch.pointer(position), (2, 2), "float16") for position in range(3))
        dx[:] = y * (dy - is_whole * (dy.astype("float32") * y).sum(-1, keepdims=True))

    driver.on_launch(act)
    group, image = groups(plan(spec))[0], GroupImage("softmax", {}, "sm_90")
    forward = BuiltGroup(group, group.kernel.test, bundle, (image,), sm_count=1)
    built = replace(forward, group=Group(spec.kernels[-1], {}, ()), differentiated=group.kernel, forward=forward)
    for seed in range(30):
        call = PreparedGradient(built, Case({}), seed, guard_bytes=256)
        call.allocate()
        assert (call.judge(call.run(image)) is None) == is_whole, seed


def first_wrong(function, x, got):
    weights = np.random.default_rng(1).uniform(-1, 1, x.size)
    differences = Differences(x, lambda moved: float(weights @ (function(moved) - function(x))), seed=0)
    return differences.first_wrong(got * weights, rtol=4e-5, floor=0)


@pytest.mark.parametrize("slope_at_zero", [0, 0.5, 1])
def test_any_slope_between_the_sides_of_a_kink_passes(slope_at_zero):
    x = np.random.default_rng(0).integers(-2, 3, SIZE).astype(float)
    assert first_wrong(lambda x: np.maximum(x, 0), x, np.where(x == 0, slope_at_zero, x > 0)) is None


@pytest.mark.parametrize("value", [0.0, 1e30, np.nan, np.inf])
def test_one_wrong_element_among_thousands_is_found(value):
    x = np.random.default_rng(0).uniform(-1, 1, SIZE)
    got = np.cos(x)
    assert first_wrong(np.sin, x, got) is None
    got[1234] = value
    assert first_wrong(np.sin, x, got)[0] == 1234


def test_kernel_with_a_backward_is_tuned_without_it(stand_in_library, sound):
    edit(sound, "kernels.yaml", "  gated:\n", "  gated:\n    tune: {UNUSED: [1, 2]}\n")
    process = play(stand_in_library, sound, "tune", "--kernel", "gated", "-j1")
    assert process.returncode == 0, process.stderr
    assert "UNUSED" in (sound.root / "kernels.tuning.yaml").read_text(encoding="utf-8")
