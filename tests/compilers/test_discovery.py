"""Finding compilers and choosing one, on made-up machines whose parts are links to the real ones."""

import os
import sys
from pathlib import Path

import pytest

import rtcbuild
from rtcbuild import CompileError
from rtcbuild.compilers import assign, choose, installations, survey
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.runtime.targets import Target, parse_targets
from tests.compilers.support import FILL, installed
from tests.support.needs import need

EVERYTHING = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cooperative_groups.h>
#include <mma.h>
#include <cub/cub.cuh>
#include <cuda/std/complex>
extern "C" __global__ void k(const __half* x, __nv_bfloat16* y, cuda::std::complex<float>* z) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  auto block = cooperative_groups::this_thread_block();
  *y = Reduce(storage).Sum(__half2float(x[block.thread_rank()]));
  block.sync();
}
"""
CCCL = {"cccl", "cub", "cuda", "nv", "thrust"}


def cuda_folders(compiler):
    return [folder for folder in compiler.include_dirs if not folder.is_relative_to(Path(rtcbuild.__file__).parent)]


class Machine:
    """Has nothing of CUDA until a test installs it."""

    def __init__(self, root, monkeypatch):
        self.root, self._monkeypatch = root, monkeypatch

    def empty(self):
        for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH", "ROCM_PATH", "RTCBUILD_CUDA"):
            self._monkeypatch.delenv(name, raising=False)
        self._monkeypatch.setenv("PATH", str(self.root / "bin"))
        self._monkeypatch.setattr(installations, "_USUAL_TOOLKITS", ())
        self._monkeypatch.setattr(installations, "_USUAL_ROCM", str(self.root / "rocm"))
        self._monkeypatch.setattr(installations, "_SYSTEM", str(self.root / "usr"))
        for name in ("prefix", "base_prefix"):
            self._monkeypatch.setattr(sys, name, str(self.root / name))
        others = [entry for entry in sys.path if not Path(entry, "nvidia").exists()]
        self._monkeypatch.setattr(sys, "path", [str(self.root / "site"), *others])

    def wheels(self, nvrtc, without=()):
        major = nvrtc.version[0]
        self._fill(self.root / "site/nvidia" / ("cuda_nvrtc" if major == 12 else f"cu{major}"), nvrtc, True, without)

    def toolkit(self, nvrtc, *, library):
        self._fill(self.root / f"toolkit/targets/{os.uname().machine}-linux", nvrtc, library, ())
        self._monkeypatch.setenv("CUDA_HOME", str(self.root / "toolkit"))

    def _fill(self, base, nvrtc, library, without):
        libraries = [*nvrtc.path.parent.glob("libnvrtc*"), nvrtc.linker] if library else []
        headers = [path for folder in cuda_folders(nvrtc) if folder.name != "cccl" for path in folder.iterdir()]
        for folder, paths in (("lib", libraries), ("include", headers)):
            (base / folder).mkdir(parents=True)
            for name, path in {path.name: path for path in reversed(paths) if path}.items():
                if name not in without:
                    (base / folder / name).symlink_to(path)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path / "machine", monkeypatch)


def test_wheels_alone_build_half_cub_and_cooperative_groups(nvrtc, machine, build):
    need("nvidia" in nvrtc.path.parts, "needs NVIDIA's wheels")
    site = Path(*nvrtc.path.parts[: nvrtc.path.parts.index("nvidia")])
    need(any(site.glob(f"nvidia_cuda_cccl*-{nvrtc.version[0]}.*")), "needs NVIDIA's CCCL wheel")
    machine.empty()
    sys.path.insert(0, str(site))
    compiler = choose(None, [Target("sm_80")], nvrtc.version[0])
    assert all(folder.is_relative_to(site) for folder in cuda_folders(compiler))
    module = build(compiler, EVERYTHING)
    assert [parameter.dtype for parameter in module.functions[0].parameters] == ["float16", "bfloat16", "complex64"]
    assert module.warnings == ()


def test_toolkit_alone_is_found(nvrtc, machine, build):
    machine.empty()
    machine.toolkit(nvrtc, library=True)
    compiler = choose(None, [Target("sm_80")])
    assert compiler.path.is_relative_to(machine.root / "toolkit")
    assert build(compiler, "#include <cuda_fp16.h>\n" + FILL).code == build(nvrtc, FILL).code


@pytest.mark.parametrize("prefix", ["prefix", "base_prefix"])
def test_conda_environment_is_found_without_being_activated(any_nvrtc, machine, monkeypatch, prefix):
    machine.empty()
    machine.toolkit(any_nvrtc, library=True)
    monkeypatch.delenv("CUDA_HOME")
    (machine.root / "toolkit").rename(machine.root / prefix)
    (machine.root / prefix / "conda-meta").mkdir()
    assert choose(None, []).path.is_relative_to(machine.root / prefix)
    assert machine.root / prefix in installations.rocm_roots()


@pytest.mark.parametrize("folder", ["curand", "cu13"])
def test_library_in_another_site_folder_is_found(nvrtc, machine, build, folder):
    machine.empty()
    machine.wheels(nvrtc)
    headers = machine.root / "other/nvidia" / folder / "include"
    headers.mkdir(parents=True)
    (headers / "curand_kernel.h").write_text("#warning from the other folder\n#define SEED 1\n")
    sys.path.append(str(machine.root / "other"))
    assert "other folder" in build(choose(None, []), "#include <curand_kernel.h>\n" + FILL).log


def test_toolkit_supplies_the_headers_that_the_wheels_lack(nvrtc, machine, build):
    machine.empty()
    machine.wheels(nvrtc, without={*CCCL, "crt"})
    machine.toolkit(nvrtc, library=False)
    compiler = choose(None, [Target("sm_80")])
    assert compiler.path.is_relative_to(machine.root / "site")
    assert build(compiler, "#include <mma.h>\n#include <cuda/std/cstdint>\n" + FILL).warnings == ()


def test_headers_of_another_major_version_are_not_taken(machine):
    old, new = installed("nvrtc-12"), installed("nvrtc-13")
    machine.empty()
    machine.wheels(old, without=CCCL)
    machine.toolkit(new, library=False)
    assert not any("toolkit" in folder.parts for folder in choose(None, []).include_dirs)


@pytest.mark.parametrize(
    ("header", "without", "packages"),
    [
        ("cub/cub.cuh", CCCL, {12: "nvidia-cuda-cccl-cu12", 13: "nvidia-cuda-cccl"}),
        ("cooperative_groups.h", CCCL, {12: "nvidia-cuda-cccl-cu12", 13: "nvidia-cuda-cccl"}),
        ("mma.h", {"crt"}, {12: "nvidia-cuda-nvcc-cu12", 13: "nvidia-cuda-crt"}),
        ("cuda_fp16.h", {"cuda_fp16.h"}, {12: "nvidia-cuda-runtime-cu12", 13: "nvidia-cuda-runtime"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_missing_header_names_its_package(nvrtc, machine, build, header, without, packages):
    machine.empty()
    machine.wheels(nvrtc, without)
    package = packages[nvrtc.version[0]]
    with pytest.raises(CompileFailure, match=f"is in the package {package}:"):
        build(choose(None, []), f"#include <{header}>\n{FILL}")
    assert [problem.rpartition(" ")[2] for problem in survey().problems] == [package]


def test_empty_machine_is_told_what_to_install(machine):
    machine.empty()
    for name, targets, words in (
        (None, "sm_80", r"pip install '\.\[cu12\]'"),
        ("nvcc", "sm_80", "Install a CUDA toolkit"),
        (None, "gfx942", "need hipRTC.*ROCM_PATH"),
    ):
        with pytest.raises(CompileError, match=words):
            choose(name, parse_targets(targets))
    found = survey()
    assert found.compilers == ()
    assert dict(found.searched) == {str(machine.root / "usr"): "no CUDA", str(machine.root / "rocm"): "no hipRTC"}


def test_damaged_library_is_passed_over_and_reported(any_nvrtc, machine):
    machine.empty()
    (broken := machine.root / "site/nvidia/cuda_nvrtc/lib").mkdir(parents=True)
    (broken / "libnvrtc.so.12").write_text("cut short")
    machine.toolkit(any_nvrtc, library=True)
    assert choose(None, []).version == any_nvrtc.version
    assert f"{broken}/libnvrtc.so.12 does not work" in survey().problems[0]


def test_nvcc_is_used_where_there_is_no_nvrtc(nvcc, machine, monkeypatch):
    path = os.environ["PATH"]
    machine.empty()
    monkeypatch.setenv("PATH", f"{nvcc.path.parent}:{path}")
    monkeypatch.setattr("rtcbuild.compilers.discovery.nvrtc_libraries", lambda places: [])
    assert choose(None, [Target("sm_80")]).description == nvcc.description


def test_oldest_version_that_knows_every_target_is_chosen(monkeypatch):
    installed("nvrtc-12"), installed("nvrtc-13")
    monkeypatch.delenv("RTCBUILD_CUDA", raising=False)
    assert choose(None, parse_targets("8.0+PTX 9.0a")).version[0] == 12
    assert choose(None, parse_targets("sm_80 sm_110")).version[0] == 13
    assert choose(None, parse_targets("sm_80"), cuda=13).version[0] == 13
    with pytest.raises(CompileError, match=r"(?s)12\.\d+ does not know sm_110;.*13\.\d+ does not know sm_70;.*merge"):
        choose(None, parse_targets("sm_70 sm_110"))
    monkeypatch.setenv("RTCBUILD_CUDA", "13")
    assert choose(None, parse_targets("sm_80")).version[0] == 13
    assert choose(None, parse_targets("sm_80"), cuda=12).version[0] == 12
    with pytest.raises(CompileError, match="lift the pin to CUDA 13"):
        choose(None, parse_targets("sm_70"))
    monkeypatch.setenv("RTCBUILD_CUDA", "new")
    with pytest.raises(CompileError, match="RTCBUILD_CUDA is 'new'"):
        choose(None, [])


def test_target_that_the_compiler_lacks_is_an_error_that_names_both(compiler):
    good, bad = ("gfx942", "gfx999") if compiler.name == "hiprtc" else ("sm_80", "sm_80a")
    with pytest.raises(CompileError, match=f"{compiler.description} does not know {bad}; it knows .*{good}"):
        choose(compiler.name, parse_targets(f"{good} {bad}"), compiler.version[0])


def test_every_target_that_nvrtc_is_said_to_know_compiles(nvrtc, build):
    for target in sorted(name for name in nvrtc.targets if name.startswith("sm_")):
        assert build(nvrtc, FILL, target=target).functions[0].resources.registers > 0


def test_each_vendors_targets_get_their_own_compiler(any_nvrtc, hiprtc):
    chosen = assign(None, parse_targets("sm_80 gfx942 compute_80"))
    assert [compiler.name for compiler in chosen.values()] == ["nvrtc", "hiprtc", "nvrtc"]


def test_survey_lists_each_compiler_once_and_where_it_is(any_nvrtc, nvcc):
    found = survey()
    identities = [compiler.identity for compiler in found.compilers]
    assert (identities.count(any_nvrtc.identity), identities.count(nvcc.identity)) == (1, 1)
    assert any(any_nvrtc.path.is_relative_to(place) and "NVRTC" in parts for place, parts in found.searched)
