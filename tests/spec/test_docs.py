"""The examples and tables of docs/spec.md agree with the product."""

import json
import re

import pytest

from rtcbuild.runtime import dtypes
from rtcbuild.spec.arguments import ARGUMENT_KEYS, IM2COL_KEYS, TENSORMAP_KEYS
from rtcbuild.spec.expressions import FUNCTIONS
from rtcbuild.spec.kernels import BUDGET_KEYS, KERNEL_KEYS, LAUNCH_KEYS
from rtcbuild.spec.reader import SPEC_KEYS
from tests.spec.samples import read_kernel, render
from tests.support.projects import REPOSITORY, make_project, succeeded

PAGE = (REPOSITORY / "docs" / "spec.md").read_text(encoding="utf-8")
WHOLE_SPEC, *KERNELS = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def table(heading):
    """Return the code spans in each cell of each row of the table with this first heading."""
    rows = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)[1].splitlines()
    return [[re.findall("`(.+?)`", cell) for cell in row.strip("|").split("|")] for row in rows]


def test_the_first_example_builds(tmp_path):
    (template,) = re.findall(r"```jinja\n(.*?)```", PAGE, re.DOTALL)
    project = make_project(tmp_path, WHOLE_SPEC, {"scale.cu.j2": template})
    built = json.loads(succeeded(project.cli("build", "kernels.yaml", "--json")))
    assert f"and {built['images']} images" in PAGE


@pytest.mark.parametrize("keys", KERNELS, ids=lambda keys: keys.split(":")[0])
def test_each_other_example_is_a_kernel_that_renders(tmp_path, keys):
    assert all("code" in image.source for image in render(tmp_path, "code", keys))


@pytest.mark.parametrize("form", [form for row in table("form") for form in row[0]])
def test_each_form_of_argument_is_read(tmp_path, form):
    kernel = read_kernel(tmp_path, f"dtypes: float16\ninputs:\n  A: in T[n]\nargs:\n  {form}")
    assert kernel.args[0].name == form.split(":")[0]


def test_the_dtypes_aliases_and_cxx_types(tmp_path):
    rows = table("dtype")
    assert [name for names, _, _ in rows for name in names] == list(dtypes.NAMES)
    for names, aliases, types in rows:
        assert set(map(dtypes.canonical, aliases)) <= set(names)
        images = render(tmp_path, "{{ T }}", f"dtypes: [{', '.join(names)}]")
        assert [image.source.splitlines()[-1] for image in images] == types


def test_every_key_and_function_is_described():
    keys = {*SPEC_KEYS, *KERNEL_KEYS, *LAUNCH_KEYS, *BUDGET_KEYS, *ARGUMENT_KEYS, *TENSORMAP_KEYS, *IM2COL_KEYS}
    assert {*keys, *FUNCTIONS} <= set(re.findall(r"`(\w+)[`(]", PAGE))
