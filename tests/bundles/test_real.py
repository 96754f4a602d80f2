"""Bundles from real builds, through the public API and the commands. Needs NVRTC; some need two, or hipRTC."""

import copy
import json
import random
import re

import numpy as np
import pytest

import rtcbuild
from rtcbuild import ArgumentError, BundleError, NoImageError
from rtcbuild.bundles.verify import verify
from tests.bundles.forging import ROUNDS, Forgery, mutate
from tests.bundles.samples import run
from tests.compilers.support import installed
from tests.support.arrays import exchange_library
from tests.support.projects import REPOSITORY, make_project

SPEC = """
    archs: [sm_80, sm_86, compute_80]
    kernels:
      scale:
        source: k.cu
        entry: "scale<{{ T }}, {{ BLOCK }}>"
        dtypes: [int32, float32]
        tune: {BLOCK: [256, 128]}
        args:
          x: inout T[n]
          by: T = 2
          n: int32
        launch: {grid: "cdiv(n, BLOCK)", block: BLOCK}
      bare:
        source: k.cu
        entry: "scale<{{ T }}, 32>"
        dtypes: [int32, float32]
      either:
        one_of: [scale]
"""
HOPPER = "  hopper: {source: k.cu, entry: 'scale<int, 64>', archs: [sm_90a, compute_90a]}"
SOURCE = """
    template <class T, int BLOCK> __global__ void scale(T* x, T by, int n) {
      const int i = blockIdx.x * BLOCK + threadIdx.x;
      if (i < n) x[i] *= by;
    }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    installed("nvrtc")
    return make_project(tmp_path_factory.mktemp("real"), f"{SPEC}    {HOPPER}\n", {"k.cu": SOURCE})


@pytest.fixture(scope="module")
def bundle(project):
    return project.build()


@pytest.mark.parametrize(
    ("capability", "target"),
    [((8, 0), "sm_80"), ("8.6", "sm_86"), ("sm_89", "sm_86"), ((8, 7), "compute_80"), ("12.0", "compute_80")],
)
def test_lookup_takes_the_closest_cubin_and_a_jetson_gets_ptx(bundle, capability, target):
    image = rtcbuild.load(bundle).lookup("scale", capability, T="float32")
    assert (image.target, image.axes) == (target, {"T": "float32", "BLOCK": 256})
    assert image.code.startswith(b"\x7fELF") if target.startswith("sm") else b".target sm_80" in image.code
    assert image.symbol.encode() in image.code


def test_lookup_with_no_image_names_the_gpu_each_image_and_the_target_to_add(bundle):
    with pytest.raises(NoImageError) as raised:
        rtcbuild.load(bundle).lookup("hopper", (12, 0))
    for part in ("capability 12.0", "sm_90a: runs only on capability 9.0", "compute_90a: runs only on", "Add sm_120"):
        assert part in str(raised.value)


def test_lookup_of_ptx_for_an_older_driver_gives_both_versions_and_the_remedies(bundle):
    ops = rtcbuild.load(bundle)
    needed = ops.lookup("scale", (9, 0), T="int32").min_driver
    assert ops.lookup("scale", (9, 0), needed, T="int32").kind == "ptx"
    message = r"(?s)needs a driver for CUDA {}.{} or later, and this one is for CUDA 12.0.*Upgrade.*add sm_90"
    with pytest.raises(NoImageError, match=message.format(*needed)):
        ops.lookup("scale", (9, 0), (12, 0), T="int32")


@pytest.mark.parametrize(
    ("capability", "keywords", "message"),
    [
        ("8.0", {}, "needs T="),
        ("8.0", {"T": "int8"}, "int8"),
        ("8.0", {"T": "int32", "BLOK": 128}, "BLOK"),
        ("A100", {"T": "int32"}, "not a capability"),
        ("8.0", {"T": "int32", "driver": "550.54"}, "not the CUDA version"),
    ],
)
def test_lookup_refuses_a_bad_question(bundle, capability, keywords, message):
    with pytest.raises(ArgumentError, match=message):
        rtcbuild.load(bundle).lookup("scale", capability, **keywords)


def test_inspect_says_of_each_gpu_what_lookup_finds(bundle, capsys):
    ops = rtcbuild.load(bundle)
    for kernel in json.loads(run(capsys, "inspect", bundle, "--json")[1])["kernels"]:
        axes = {} if kernel["name"] == "hopper" else {"T": "int32"}
        for capability, service in kernel["gpus"].items():
            try:
                kind = ops.lookup(kernel["name"], capability.replace("later", "20.0"), **axes).kind
            except NoImageError:
                kind = None
            assert service["kind"] == kind, (kernel["name"], capability)


def test_a_call_never_gives_the_driver_damaged_code(bundle, driver):
    x = exchange_library(driver).of(driver, np.zeros(8, "int32"))
    data, launched = bundle.read_bytes(), 0
    original = rtcbuild.load(data).lookup("scale", (9, 0), T="int32")
    for position in range(0, len(data), 13):
        try:
            rtcbuild.load(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]).scale(x)
        except BundleError:
            continue
        launched += 1
    assert 0 < launched == len(driver.launches) < len(data) / 26
    assert all(launch.ran(original) for launch in driver.launches)


def test_the_documented_reader_reads_a_real_bundle(bundle):
    page = (REPOSITORY / "docs/bundle-format.md").read_text(encoding="utf-8")
    scope = {}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], scope)
    expected = [(one.kernel, one.target, one.symbol, one.code) for one in rtcbuild.load(bundle).images()]
    assert sorted(scope["images"](bundle.read_bytes())) == sorted(expected)
    forgery = Forgery.of(bundle.read_bytes())
    record = forgery.pages[0]["kernels"]["scale"]["record"]
    keys = {*forgery.index, *forgery.index["columns"], *forgery.pages[0], *record, *record["call"]}
    assert [key for key in keys.union(*record["call"]["slots"], *record["axes"]) if f"`{key}`" not in page] == []


def test_verify_reports_each_bundle_and_fails_if_any_is_bad(bundle, tmp_path, capsys):
    (tmp_path / "cut").write_bytes(bundle.read_bytes()[:-1])
    assert run(capsys, "verify", bundle)[0] == 0
    status, out, err = run(capsys, "verify", tmp_path / "cut", bundle)
    assert status == 1
    assert out.startswith(f"{bundle}: ok (4 kernels, 20 images, ")
    assert err.startswith(f"error: {tmp_path / 'cut'} is damaged: it has ")


def test_verify_notices_a_change_anywhere(bundle):
    data = bundle.read_bytes()
    for position in (*range(28), *range(28, len(data), 29)):
        with pytest.raises(BundleError):
            verify(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda index, page: page["programs"].__setitem__(0, '[[],[[999,0]],[""],[],0]'), "launch program"),
        (lambda index, page: page["kernels"]["scale"]["variants"].reverse(), "out of order"),
        (lambda index, page: page["kernels"]["scale"]["variants"].__setitem__(3, 4), "a variant that 'scale' does not"),
        (lambda index, page: page["kernels"].__setitem__("zzz", {}), "'zzz', which is not listed"),
        (lambda index, page: page["kernels"]["either"]["record"]["one_of"].append("gone"), "'gone', which is missing"),
        (lambda index, page: index["keys"].__setitem__(0, ["a", -1]), "does not start where the index says"),
    ],
)
def test_verify_finds_what_a_faulty_writer_would_leave(bundle, edit, message):
    forgery = Forgery.of(bundle.read_bytes())
    edit(forgery.index, forgery.pages[0])
    with pytest.raises(BundleError, match=message):
        verify(forgery.store_pages().sealed())


def test_the_public_api_survives_metadata_forged_with_valid_checksums(bundle, driver):
    driver.stop_logging()
    x = exchange_library(driver).of(driver, np.zeros(8, "int32"))
    uses = [
        verify,
        lambda data: rtcbuild.load(data).either(x),
        lambda data: rtcbuild.load(data).scale(x, 0.5),
        lambda data: repr(rtcbuild.load(data).scale.explain(x, BLOCK=128)),
        lambda data: rtcbuild.load(data).bare(x, 2, 8, grid=1, block=32),
        lambda data: [image.code for image in rtcbuild.load(data).images()],
        lambda data: rtcbuild.load(data).lookup("either", "8.6", T="int32").code,
        lambda data: rtcbuild.load(data).scale.select(T="int32", BLOCK=128),
        lambda data: [(ops[name].__doc__, ops[name].__signature__) for ops in [rtcbuild.load(data)] for name in ops],
    ]
    for use in (uses[1], uses[3], uses[4]):
        use(bundle.read_bytes())
    original, draw, outcomes = Forgery.of(bundle.read_bytes()), random.Random(0), set()
    for _ in range(ROUNDS):
        data = mutate(copy.deepcopy(original), draw)
        for use in uses:
            try:
                use(data)
                outcomes.add("works")
            except rtcbuild.Error:
                outcomes.add("refused")
    assert outcomes == {"works", "refused"}


def test_real_shards_merge_to_the_whole_even_where_some_are_empty(project, bundle, tmp_path, capsys):
    parts = [project.build(shard=(index, 9), output=tmp_path / str(index)) for index in range(1, 10)]
    assert run(capsys, "verify", *parts)[0] == 0
    assert {run(capsys, "inspect", part)[0] for part in parts} == {0}
    assert "missing shard 1/9" in run(capsys, "merge", *parts[1:], "-o", tmp_path / "all")[2]
    assert run(capsys, "merge", *reversed(parts), "-o", tmp_path / "all")[0] == 0
    assert (tmp_path / "all").read_bytes() == bundle.read_bytes()


def merged(capsys, folder, *heads):
    """Build the spec once with each of these lines in place of its `archs`, and load the merged bundle."""
    specs = [SPEC.replace("archs: [sm_80, sm_86, compute_80]", head) for head in heads]
    parts = [make_project(folder / str(n), spec, {"k.cu": SOURCE}).build() for n, spec in enumerate(specs)]
    assert run(capsys, "merge", *parts, "-o", folder / "all")[::2] == (0, "")
    assert run(capsys, "verify", folder / "all")[0] == 0
    return rtcbuild.load(folder / "all"), *map(rtcbuild.load, parts)


def test_from_cuda_12_and_13_each_driver_gets_the_best_that_it_can_load(tmp_path, capsys):
    installed("nvrtc-12"), installed("nvrtc-13")
    ops, old, new = merged(capsys, tmp_path, "cuda: 12\n    archs: [70, 90]", "cuda: 13\n    archs: [90, 110]")
    for gpu, driver, part in [("9.0", (12, 4), old), ("9.0", (13, 0), new), ("7.0", (13, 0), old), ("11.0", None, new)]:
        assert ops.lookup("scale", gpu, driver, T="int32").code == part.lookup("scale", gpu, T="int32").code
    assert old.lookup("scale", "9.0", T="int32").code != new.lookup("scale", "9.0", T="int32").code


def test_from_nvidia_and_amd_each_gpu_gets_its_vendor_s_code(tmp_path, capsys):
    installed("nvrtc"), installed("hiprtc")
    ops, nvidia, amd = merged(capsys, tmp_path, "archs: sm_90", "archs: gfx942")
    for gpu, part in [("9.0", nvidia), ("gfx942", amd)]:
        for name in ("either", "bare"):
            assert ops.lookup(name, gpu, T="int32").code == part.lookup(name, gpu, T="int32").code
    status, out, _ = run(capsys, "inspect", tmp_path / "all", "--require", "9.0,gfx942")
    assert status == 0
    assert "SGPRs" in out
