"""`defaults` and `internal`, from Python, C, the typed module, operators, `jit` and the commands."""

import inspect
import json
import re

import pytest

import rtcbuild
from rtcbuild.bundles.contents import read_contents
from rtcbuild.bundles.diff import compare
from rtcbuild.bundles.merge import merge
from rtcbuild.bundles.offline import open_file
from rtcbuild.export.c import c_files
from rtcbuild.export.python import write_module
from rtcbuild.runtime.bundle import Bundle
from tests.support.needs import need_module
from tests.support.projects import make_project
from tests.support.tensors import adopt_cpu_tensors

SOURCE = "template <class T> __global__ void k(const float* x, T* y, int code) {}"
SPEC = """
name: marked
archs: [sm_90]
x-kernel: &kernel {source: k.cu, entry: k<float>, launch: {grid: 1, block: 1}}
kernels:
  hidden:
    <<: *kernel
    internal: true
    args: {x: "in float32[n]", y: "out float32[n]", code: int32 = 7}
  shown: {one_of: [hidden]}
  also_hidden: {one_of: [hidden], internal: true}
  chosen:
    <<: *kernel
    entry: k<{{ O }}>
    dtypes: {O: [float32, float64]}
    params: {causal: [true, false], op: {add: 10, "it's ÷": 20}, D: [100, 200]}
    defaults: {causal: false, op: "it's ÷", D: 200, O: double}
    args: {x: "in float32[n]", y: "out O[n]", code: int32 := causal + op + D}
"""


@pytest.fixture(params=["file", "jit", "merged"])
def opened(request, project, bundle, tmp_path):
    if request.param == "merged":
        merge([bundle], bundle := tmp_path / "merged.rtcb")
    return rtcbuild.jit(project.spec) if request.param == "jit" else rtcbuild.load(bundle)


def test_call_that_gives_no_label_takes_the_default(driver, opened, zeros):
    for keywords, code in [({}, 220), ({"causal": True}, 221), ({"op": "add", "D": 100}, 110), ({"op": None}, 220)]:
        y = opened.chosen(zeros(3), **keywords)
        assert (driver.last.scalar(2, "int32"), y.host.dtype) == (code, "float64")
    assert opened.chosen.select(op="add")(zeros(3), y=zeros(3)).host.dtype == "float32"
    assert driver.last.scalar(2, "int32") == 210


def test_signature_shows_the_defaults(ops):
    defaults = {name: one.default for name, one in inspect.signature(ops.chosen).parameters.items()}
    assert [defaults[name] for name in ("causal", "op", "D", "O")] == [False, "it's ÷", 200, "float64"]
    assert "causal: True | False = False" in ops.chosen.__doc__


def test_internal_kernel_is_not_listed_but_is_found(driver, opened, zeros):
    assert (list(opened), len(opened), "hidden" in opened) == (["shown", "chosen"], 2, False)
    assert "hidden" not in repr(opened) and "hidden" not in dir(opened)
    for name in ("shown", "hidden", "also_hidden"):
        opened[name](zeros(3))
    assert [launch.scalar(2, "int32") for launch in driver.launches] == [7, 7, 7]


def test_both_readers_hide_the_same_kernels_and_none_of_their_images(ops, bundle):
    offline = Bundle(open_file(bundle))
    assert (list(offline), "hidden" in offline, offline.lookup("hidden", 90).kernel) == (list(ops), False, "hidden")
    assert {image.kernel for image in ops.images()} == {"hidden", "chosen"}


def test_exports_leave_it_out(bundle, tmp_path):
    write_module(bundle, tmp_path / "typed.py")
    for text in ((tmp_path / "typed.py").read_text(), c_files(bundle)["marked.h"]):
        assert "shown" in text and "hidden" not in text


def test_operators_leave_it_out_and_take_the_defaults(driver, ops):
    torch = need_module("torch")
    adopt_cpu_tensors(torch)
    operators = need_module("rtcbuild.torch").register(ops)
    assert not hasattr(operators, "hidden")
    assert (operators.chosen(torch.zeros(3)).dtype, driver.last.scalar(2, "int32")) == (torch.float64, 220)
    operators.chosen(torch.zeros(3), op="add", causal=True)
    assert driver.last.scalar(2, "int32") == 211
    assert operators.chosen(torch.zeros(3, device="meta")).dtype == torch.float64


def test_inspect_marks_it_and_diff_counts_hiding_as_a_removal(project, bundle, tmp_path):
    summary = json.loads(project.cli("inspect", bundle, "--json").stdout)
    assert (summary["format"], [one["internal"] for one in summary["kernels"]]) == (2, [True, False, True, False])
    spec = SPEC.replace("[hidden]}", "[hidden], internal: true}").replace("int32 = 7", "int32 = 8")
    changes = compare(read_contents(bundle), read_contents(make_project(tmp_path, spec, {"k.cu": SOURCE}).build()))
    assert [(one.kind, one.subject) for one in changes if one.worse and one.kind != "size"] == [("kernels", "shown")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{causal: false,", "{casual: false,", "unknown axis 'casual' in 'defaults'; did you mean 'causal'?"),
        ("D: 200,", "D: 300,", "'300' is not a label of 'D'"),
        ("params:", "tune:", "the runtime chooses the tune axis 'causal'"),
        ('y: "out O[n]"', 'y: "inout O[n]"', "'O' is in 'defaults', but the call's arrays or a let always choose it"),
    ],
)
def test_default_that_cannot_apply_fails_the_build(tmp_path, old, new, message):
    with pytest.raises(rtcbuild.SpecError, match=re.escape(message)):
        make_project(tmp_path, SPEC.replace(old, new), {"k.cu": SOURCE}).build()


def test_members_of_a_one_of_cannot_differ_in_a_default(tmp_path):
    spec = SPEC.replace("  chosen:\n", "  chosen: &chosen\n")
    spec += "  other: {<<: *chosen, defaults: {causal: true}}\n  either: {one_of: [chosen, other]}\n"
    with pytest.raises(rtcbuild.SpecError, match="have False and True as the default of 'causal'"):
        make_project(tmp_path, spec, {"k.cu": SOURCE}).build()
