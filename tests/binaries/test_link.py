"""`link` with objects and archives that nvcc made."""

import pytest

import rtcbuild
from rtcbuild.compilers.elf import read_elf
from tests.binaries.files import CALLER, TRIPLE, archive, by_nvcc, device_object
from tests.compilers.support import installed, readelf

UNUSED = "__device__ int elsewhere(int);\n__device__ int unused(int v) { return elsewhere(v); }\n"
LTO = "-gencode=arch=compute_80,code=lto_80"


@pytest.fixture
def link(build):
    installed(f"nvrtc-{installed('nvcc').version[0]}")

    def link(data, target="sm_80", name="lib.bin", keys="", top=""):
        return build(f"source: k.cu\nlink: [{name}]\narchs: [{target}]\n{keys}", {"k.cu": CALLER, name: data}, top)

    return link


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (device_object, {}),
        (device_object, {"target": "sm_90"}),
        (device_object, {"keys": "options: [-dlto]"}),
        (device_object, {"keys": "compiler: nvcc"}),
        (lambda: archive(device_object(source=UNUSED), device_object()), {}),
        (lambda: device_object("-cubin -arch=sm_80"), {}),
        (lambda: device_object("-fatbin -arch=sm_80"), {}),
        (lambda: device_object("-ptx -arch=sm_80"), {"name": "lib.ptx"}),
    ],
    ids=["object", "from its PTX", "beside LTO", "nvcc", "archive", "cubin", "fatbin", "ptx"],
)
def test_function_is_linked_in(link, tmp_path, make, settings):
    (image,) = link(make(), **settings).images("k")
    rows = [row for row in readelf(tmp_path, image.code, "--syms").splitlines() if "FUNC" in row and "triple" in row]
    assert rows
    assert not any("UND" in row for row in rows)


def test_lto_object_is_inlined_into_cubins_and_ptx(link):
    ops = link(device_object(LTO), target="sm_80, compute_80")
    assert not any("triple" in symbol for symbol in read_elf(ops.lookup("k", (8, 0)).code).symbols)
    assert b", 3;" in ops.lookup("k", (9, 0)).code


def test_new_object_is_taken_in(link):
    codes = {link(device_object(source=TRIPLE.replace("3", n))).lookup("k", (8, 0)).code for n in "35"}
    assert len(codes) == 2


@pytest.mark.parametrize(
    ("make", "settings", "words"),
    [
        (device_object, {"target": "sm_75"}, "lib.bin is for sm_80, compute_80, and not for sm_75"),
        (lambda: archive(device_object()), {"target": "sm_75"}, "lib.bin is for sm_80, compute_80, and not for sm_75"),
        (device_object, {"target": "compute_80"}, "lib.bin has no input for link-time.*`archs` without compute_80"),
        (lambda: device_object()[:-1], {}, "lib.bin is cut short"),
        (lambda: archive(device_object())[:-9], {}, "lib.bin is cut short"),
        (lambda: b"", {"name": "lib.o"}, "lib.o is not"),
        (lambda: by_nvcc("-c -arch=sm_80", TRIPLE)[0], {}, "lib.bin has no relocatable.*`nvcc -dc`"),
        (lambda: by_nvcc("-cubin -arch=sm_80", TRIPLE)[0], {}, "lib.bin is not relocatable"),
        (lambda: archive(device_object(source=UNUSED)), {}, "Undefined reference.*triple"),
    ],
    ids=["target", "archive's target", "ptx", "cut", "cut archive", "empty", "whole", "whole cubin", "lacking"],
)
def test_wrong_file_is_named_with_its_fault(link, make, settings, words):
    with pytest.raises(rtcbuild.CompileError, match=words):
        link(make(), **settings)


def test_object_from_a_later_cuda_than_the_pinned_one_is_named(link):
    older = installed(f"nvrtc-{installed('nvcc').version[0] - 1}").version[0]
    with pytest.raises(rtcbuild.CompileError, match=f"lib.bin was compiled by CUDA {older + 1}"):
        link(device_object(), top=f"cuda: {older}")
