"""`rtcbuild doctor`, on machines that the stand-in driver plays."""

import re

import pytest

from tests.support.projects import make_project, run_cli

SPEC = """
archs: [sm_80, compute_80]
kernels:
  plain: {source: k.cu, entry: k, dtypes: [float16, float32], exclude: [{T: float16, arch: compute_80}]}
  hopper: {source: k.cu, entry: k, archs: [sm_90a]}
  general: {source: k.cu, entry: k}
  either: {one_of: [hopper, general]}
"""


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("doctor"), SPEC, {"k.cu": "__global__ void k() {}"}).build()


def sections(process):
    assert process.stderr == ""
    parts = (part.partition(":\n") for part in process.stdout.split("\n\n"))
    return {title.rpartition("/")[2]: re.sub(" +", " ", text) for title, _, text in parts}


def test_machine_without_a_driver_is_explained(bundle, tmp_path):
    settings = {
        "RTCBUILD_DRIVER": tmp_path / "gone.so",
        "CUDA_HOME": tmp_path,
        "RTCBUILD_REMOTE_CACHE": "s3://a:secret@b",
    }
    process = run_cli("doctor", env=settings)
    report = sections(process)
    assert process.returncode == 0
    assert re.search(r"NVRTC 1\d\.\d+: /.*libnvrtc.*\n targets: .*sm_80", report["Compilers, needed only to build"])
    assert " headers: /" in report["Compilers, needed only to build"]
    assert f"{tmp_path}: no CUDA" in report["Looked for them in"]
    assert ("found: none" in report["Driver"], "gone.so" in report["GPUs"]) == (True, True)
    assert ("RTCBUILD_REMOTE_CACHE" in report["Settings"], "secret" in process.stdout) == (True, False)
    assert run_cli("doctor", bundle, env=settings).returncode == 1


def test_each_gpu_gets_its_image_or_the_reason(bundle, driver):
    driver.configure("8.6", "9.0", "7.5")
    process = run_cli("doctor", bundle)
    report = sections(process)
    assert f"found: {driver.library}\n version: CUDA 13.9" in report["Driver"]
    assert re.findall(r"(\d): .*capability (\S+),", report["GPUs"]) == [("0", "8.6"), ("1", "9.0"), ("2", "7.5")]
    ampere, hopper, turing = (report[f"kernels.rtcb on GPU {index}"] for index in range(3))
    assert " plain sm_80 cubin\n hopper none\n general sm_80 cubin\n either sm_80 cubin of general" in ampere
    assert " plain[T=float16] none\n plain[T=float32] compute_80 ptx\n" in hopper
    assert "either sm_90a cubin of hopper" in hopper
    assert re.search(r"No image for plain\[T=float16\]:\n.*\n sm_80: runs only on .*8\.x\n Add sm_90", hopper)
    assert "compute_80: needs capability 8.0 or higher" in turing
    assert process.returncode == 1


def test_member_that_another_stands_in_for_is_no_fault(bundle, driver):
    driver.configure("8.6")
    assert run_cli("doctor", bundle).returncode == 0


def test_old_driver_is_named_as_the_reason(bundle, driver):
    driver.configure("12.0", version=(12, 0))
    assert "this one is for CUDA 12.0" in run_cli("doctor", bundle).stdout
