"""`rtcbuild merge` joins shards and builds, and refuses what conflicts."""

import os
from pathlib import Path

import pytest

from rtcbuild.bundles.reader import BundleFile
from rtcbuild.bundles.writer import Shard
from rtcbuild.runtime.records import AxisRecord
from tests.bundles.samples import contents, kernel, run, write


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shard(name, index, count, build="one"):
    record, images = kernel()
    return write(name, (record, images[index - 1 :: count]), shard=Shard(index, count, build, ("scale",)))


def rule(gpu, block):
    return {"gpu": gpu, "capability": "9.0", "axes": {"T": "float16"}, "up_to": {}, "choice": {"BLOCK": block}}


def test_shards_in_any_order_give_the_bytes_of_the_whole(capsys):
    status, out, _ = run(capsys, "merge", shard("c", 3, 3), shard("a", 1, 3), shard("b", 2, 3), "a", "-o", "out")
    assert status == 0
    assert out.startswith("wrote out (1 kernel, 8 images, ")
    assert Path("out").read_bytes() == write(Path("whole"), kernel()).read_bytes()


def test_missing_shards_are_named(capsys):
    status, _, err = run(capsys, "merge", shard("a", 1, 4), shard("c", 3, 4), "-o", "out")
    assert (status, err) == (1, "error: missing shards 2/4, 4/4 (a is 1/4, c is 3/4)\n")
    assert not os.path.exists("out")


def test_shards_of_different_builds_do_not_complete_each_other(capsys):
    status, _, err = run(capsys, "merge", shard("a", 1, 2), shard("b", 2, 2, build="two"), "-o", "out")
    assert status == 1
    assert "the shards come from different builds" in err


def test_builds_for_other_drivers_vendors_and_kernels_keep_all_their_code(capsys):
    builds = [kernel(), kernel(min_driver=(13, 0)), kernel(targets=["gfx942"], min_driver=(0, 0)), kernel("other")]
    paths = [write(f"part{n}", build, compilers=[f"compiler {n}"]) for n, build in enumerate(builds)]
    assert run(capsys, "merge", *paths, "-o", paths[0], "--name", "all")[0] == 0
    name, compilers, kernels = contents(paths[0])
    assert (name, len(compilers)) == ("all", 4)
    found = [one["code"] for *_, images in kernels for one in images]
    assert sorted(found) == sorted(one.code for _, images in builds for one in images)


def test_tuning_for_different_gpus_is_joined(capsys):
    rules = [rule("H100", 128), rule("H200", 256)]
    run(capsys, "merge", write("a", kernel(tuning=rules[:1])), write("b", kernel(tuning=rules)), "-o", "out")
    assert BundleFile("out").kernel("scale").tuning == tuple(rules)


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        (kernel(code=b"other"), "scale[T=float16, BLOCK=256] for sm_80 has different code for the same drivers"),
        (kernel(program="other"), "has different code"),
        (kernel(axes=[AxisRecord("N", "param", [1])], targets=["sm_90"]), "kernel 'scale' has different axes"),
        (kernel(call={"signature": "f(z)"}, targets=["sm_90"]), "different calls (scale(x, *, y=None) and f(z))"),
        (kernel(tuning=[rule("H100", 256)]), "is tuned differently for H100"),
    ],
)
def test_a_conflict_is_refused_and_leaves_the_output_as_it_was(capsys, other, problem):
    Path("out").write_bytes(b"before")
    status, _, err = run(
        capsys, "merge", write("a", kernel(tuning=[rule("H100", 128)])), write("b", other), "-o", "out"
    )
    assert status == 1
    assert err.startswith("error: cannot merge a and b: ")
    assert problem in err
    assert Path("out").read_bytes() == b"before"


def test_damaged_code_is_not_passed_on_under_a_new_checksum(capsys):
    data = bytearray(write(Path("a"), kernel()).read_bytes())
    data[100] ^= 1
    Path("a").write_bytes(data)
    assert "a is damaged" in run(capsys, "merge", "a", "-o", "out")[2]
    assert os.listdir() == ["a"]
