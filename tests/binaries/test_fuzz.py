"""Whatever bytes a compiled file has, reading it gives an answer or a CompileFailure."""

from dataclasses import replace

import pytest

from rtcbuild.compilers import choose
from rtcbuild.compilers.binary import read_job
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.jobs import Entry
from rtcbuild.compilers.link_inputs import read_link_input
from rtcbuild.runtime.targets import Target
from tests.binaries.files import archive, cubin, device_object, fatbin, offload_bundle, ptx
from tests.compilers.support import make_job
from tests.compilers.test_readers import answers, damaged, sections

ENTRIES = (Entry("mixed", variables=("table",)), Entry("ops::fill<float>"))


@pytest.fixture
def read(tmp_path):
    reader = replace(choose("binary", []), linker=None)  # The assembler is NVIDIA's to fuzz.

    def read(data, target):
        (tmp_path / "k.bin").write_bytes(data)
        module = read_job(reader, make_job(tmp_path, "", *ENTRIES, target=target, link=["k.bin"]))
        assert all(ctype.size >= 0 for function in module.functions for ctype in function.parameters)

    return read


def test_damaged_cubin(read):
    code = cubin()
    answers(
        lambda data: read(data, "sm_90"), damaged(code, code[:64], *sections(code, ".nv.info", ".strtab", ".symtab"))
    )


def test_damaged_ptx(read):
    code = ptx()
    answers(lambda data: read(data, "compute_80"), damaged(code, code[code.index(b".entry mixed") :][:200]))


@pytest.mark.parametrize("mode", ["size", "speed"])
def test_damaged_fatbin(read, mode):
    answers(lambda data: read(data, "sm_80"), damaged(fatbin(mode), fatbin(mode)[:80]))


def test_damaged_offload_bundle(read, hsaco):
    bundle = offload_bundle(hsaco, "gfx942")
    answers(lambda data: read(data, "gfx942"), damaged(bundle, bundle[:150], *sections(hsaco, ".note")))


def test_damaged_archive():
    code = device_object()
    inputs = damaged(archive(code), code[:64], *sections(code, "__nv_relfatbin"))
    answers(lambda data: read_link_input("lib.a", data, Target("sm_80"), 99), inputs)


@pytest.mark.parametrize(("make", "target"), [(cubin, "sm_90"), (fatbin, "sm_80")])
def test_file_that_is_cut_anywhere_is_refused(read, make, target):
    data = make()
    for size in [*range(100), *range(100, len(data), 97), *range(len(data) - 100, len(data))]:
        with pytest.raises(CompileFailure):
            read(data[:size], target)
