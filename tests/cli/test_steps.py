"""Operations in bundles: described, compared, split, merged, pruned, exported, traced and damaged."""

import ctypes
import json
import random

import numpy as np
import pytest

import rtcbuild
from rtcbuild.builder.options import BuildOptions
from rtcbuild.bundles.contents import read_contents
from rtcbuild.bundles.coverage import Coverage, gpu_for
from rtcbuild.bundles.diff import compare
from rtcbuild.bundles.merge import merge
from rtcbuild.bundles.offline import open_file
from rtcbuild.bundles.verify import verify
from rtcbuild.export.c import write_c
from rtcbuild.plan import plan
from rtcbuild.report.summary import summarise, summary_text
from rtcbuild.runtime.bundle import Bundle
from rtcbuild.runtime.shapes import ShapeFunction
from rtcbuild.runtime.symbolic import Arithmetic, ArrayFacts
from rtcbuild.runtime.targets import Target
from rtcbuild.tuning.file import tuning_path, write_results
from rtcbuild.tuning.fingerprint import Fingerprinter
from rtcbuild.tuning.results import Result, Winner
from tests.bundles.forging import ROUNDS, Forgery, mutate
from tests.export.test_c_files import STRICT
from tests.support.projects import make_project, run, succeeded

SOURCE = "template <class T> __global__ void k(const T* x, float* y) {}"
SPEC = """
name: ops
archs: [sm_80, sm_90, compute_80]
kernels:
  whole:
    dtypes: [float16, float32]
    inputs: {x: "in T[*rows, n]", y: "out float32[*rows, n]", work: "scratch float32[rows * n]"}
    steps:
      - {run: first, with: {x: "x[rows * n]", y: work}}
      - {run: second, if: n > 1, with: {x: "work[*rows, n]", BLOCK: 64}}
      - {run: second, if: n <= 1, with: {x: "work[*rows, n]"}}
  first: &pass
    source: k.cu
    entry: k<{{ T }}>
    dtypes: [float16, float32]
    exclude: [{T: float16, arch: sm_80}, {T: float16, arch: compute_80}]
    args: {x: "in T[*n]", y: "out float32[*n]"}
    launch: {grid: n, block: 1}
  second: {<<: *pass, tune: {BLOCK: [32, 64]}, launch: {grid: 1, block: BLOCK}}
  scaled: {inputs: {x: "in float32[n]", y: "out float32[n]", alpha: float32}, steps: [first]}
  unused: {<<: *pass, exclude: []}
"""
CALLS = """
#include "ops.h"
const char *whole(float *memory, int64_t *shape) {
  rtcbuild_array x = rtcbuild_matrix(memory, RTCBUILD_FLOAT32, 2, 3), y;
  if (ops_whole_shapes(x, &y, NULL)) return ops_error();
  shape[0] = y.shape[0];
  shape[1] = y.shape[1];
  y.data = memory + 6;
  return ops_whole(x, y, NULL, NULL) ? ops_error() : "";
}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("steps"), SPEC, {"k.cu": SOURCE})


@pytest.fixture(scope="module")
def bundle(project):
    return project.build()


def test_a_gpu_is_served_for_the_calls_whose_every_step_it_runs(bundle):
    summary = summarise(verify(bundle))
    whole = summary["kernels"][0]
    assert (summary["format"], whole["steps"], whole["variants"], whole["images"]) == (2, ["first", "second"], 2, 0)
    served = {gpu: (one["kind"], one["served"]) for gpu, one in whole["gpus"].items()}
    assert [served[gpu] for gpu in ("7.5", "8.0", "9.0", "later")] == [
        (None, 0),
        ("cubin", 1),
        ("cubin", 2),
        ("ptx", 1),
    ]
    assert "-> y, in steps of first, second" in summary_text(json.loads(json.dumps(summary)))


@pytest.mark.parametrize("capability", [(7, 5), (8, 0), (9, 0), (12, 0)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_both_readers_look_up_what_coverage_says(bundle, capability, dtype):
    def found(ops):
        try:
            return repr(ops.lookup("whole", capability, T=dtype))
        except rtcbuild.NoImageError as error:
            assert "step 1" in str(error)
            return None

    missing = Coverage(read_contents(bundle)).kernel("whole", gpu_for(capability)).missing
    assert found(rtcbuild.load(bundle)) == found(Bundle(open_file(bundle)))
    assert (found(rtcbuild.load(bundle)) is None) == (f"whole[T={dtype}]" in missing)


def test_choosing_an_operation_builds_its_steps(project, tmp_path):
    assert list(rtcbuild.load(project.build(kernel="whole", output=tmp_path / "b.rtcb"))) == [
        "whole",
        "first",
        "second",
    ]


def test_shards_merge_into_the_whole_bundle(project, bundle, tmp_path):
    shards = [project.build(shard=(index, 3), output=tmp_path / f"{index}.rtcb") for index in (1, 2, 3)]
    assert all(summarise(verify(shard))["kernels"][0]["steps"] for shard in shards)
    merge(shards, tmp_path / "merged.rtcb")
    assert (tmp_path / "merged.rtcb").read_bytes() == bundle.read_bytes()


def test_other_steps_show_in_a_diff_and_do_not_merge(bundle, tmp_path):
    other = make_project(tmp_path, SPEC.replace("BLOCK: 64}", "BLOCK: 32}"), {"k.cu": SOURCE}).build()
    changes = [one for one in compare(read_contents(bundle), read_contents(other)) if one.kind != "size"]
    assert [(one.kind, one.subject, one.target) for one in changes] == [("code", "whole", "steps")]
    with pytest.raises(rtcbuild.BundleError, match="'whole' has different calls"):
        merge([bundle, other], tmp_path / "merged.rtcb")


def test_pruning_keeps_a_variant_that_a_step_asks_for(tmp_path):
    def blocks(text):
        project = make_project(tmp_path, text, {"k.cu": SOURCE})
        spec = BuildOptions(arch="sm_90").read(project.spec)
        rivals = [one for one in plan(spec) if (one.kernel.name, one.labels["T"]) == ("second", "float32")]
        facts = {"gpu": "H100", "capability": "9.0", "kernel": "second", "axes": {"T": "float32"}, "target": "sm_90"}
        fingerprint = Fingerprinter(spec).fingerprint(rivals, Target("sm_90"))
        write_results(
            tuning_path(spec), [Result(**facts, fingerprint=fingerprint, winners=(Winner(choice={"BLOCK": 32}),))]
        )
        images = rtcbuild.load(project.build(arch="sm_90", prune=True)).images("second")
        return [image.axes["BLOCK"] for image in images if image.axes["T"] == "float32"]

    assert blocks(SPEC) == [32, 64]
    assert blocks(SPEC.replace(", BLOCK: 64}", "}")) == [32]


def test_doctor_and_a_call_on_numpys_arrays(driver, project, bundle):
    assert "sm_90 cubin of first, and the other steps" in project.cli("doctor", bundle).stdout
    ops, x = rtcbuild.load(bundle), np.zeros((2, 3), "float16")
    assert [step.kernel for step in ops.whole.explain(x).steps] == ["first", "second"]
    assert (ops.whole(x).shape, [launch.block[0] for launch in driver.launches]) == ((2, 3), [1, 64])


def test_exported_c_sizes_the_output_and_runs_the_steps(driver, bundle, tmp_path):
    (tmp_path / "calls.c").write_text(CALLS)
    header, source = write_c(bundle, tmp_path)
    assert "double alpha" in header.read_text()
    succeeded(run("gcc", *STRICT, "-shared", "-fPIC", "calls.c", source, "-o", "calls.so", cwd=tmp_path))
    library, memory, shape = ctypes.CDLL(str(tmp_path / "calls.so")), driver.allocate(48), (ctypes.c_int64 * 2)()
    library.whole.restype = ctypes.c_char_p
    driver.forget()
    assert (library.whole(ctypes.c_void_p(memory), shape), list(shape)) == (b"", [2, 3])
    first, second = driver.launches
    assert (first.pointer(0), second.pointer(0), second.pointer(1)) == (memory, first.pointer(1), memory + 24)
    assert driver.kinds("allocate", "free") == ["allocate", "free"]


@pytest.mark.parametrize("compiles", [False, True])
def test_a_tracer_gets_the_outputs_shape(project, bundle, compiles):
    kernel = (rtcbuild.jit(project.spec) if compiles else rtcbuild.load(bundle)).whole
    function = ShapeFunction(kernel._opened, kernel._call.record, Arithmetic())
    assert function.outputs({"x": ArrayFacts("float16", [5, 2, 7])}, pytest.fail) == {"y": ([5, 2, 7], "float32")}


def test_a_forged_operation_gives_only_rtcbuilds_errors(driver, bundle):
    draw, x, refused = random.Random(3), rtcbuild.DeviceArray((2, 3), "float32"), 0
    for _ in range(ROUNDS):
        forgery = Forgery.of(bundle.read_bytes())
        (record,) = [page["kernels"]["whole"]["record"] for page in forgery.pages if "whole" in page["kernels"]]
        # Only the steps are changed, by way of a bundle that holds nothing else.
        steps = {"steps": record["call"]["steps"], **dict.fromkeys("abc")}
        mutate(Forgery(bytearray(), dict(steps), {}, [steps]), draw)
        data = forgery.store_pages().sealed(2)
        for use in (
            lambda data: summarise(verify(data)),
            lambda data: summarise(read_contents(data)),
            lambda data: rtcbuild.load(data).whole.explain(x),
            lambda data: rtcbuild.load(data).lookup("whole", "9.0", T="float32"),
            lambda data: rtcbuild.load(data).preload("whole"),
            lambda data: Bundle(open_file(data)).lookup("whole", "9.0", T="float32"),
        ):
            try:
                use(data)
            except rtcbuild.Error:
                refused += 1
    assert refused > ROUNDS
