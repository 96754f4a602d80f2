"""Whatever bytes a reader of compiler output is given, it answers or raises CompileFailure."""

import random
from contextlib import suppress

import pytest

from rtcbuild.compilers.cubin import cubin_resources
from rtcbuild.compilers.diagnostics import CompileFailure, parse_log
from rtcbuild.compilers.elf import read_elf
from rtcbuild.compilers.hsaco import hsaco_pointers, hsaco_resources
from rtcbuild.compilers.parameter_names import ParameterNames
from rtcbuild.compilers.precompiled import leading_includes
from rtcbuild.compilers.ptx import oldest_driver, ptx_resources, unresolved, without_unused_variables
from rtcbuild.runtime.targets import Target
from tests.compilers.support import HERE, readelf

HUNGRY = (HERE / "hungry.cu").read_text()
ROUNDS, SEED = 1000, 0


def damaged(data, *within):
    """Yield copies with a few changes each. Half of the changes fall `within` these parts, if any are given."""
    chance = random.Random(SEED)
    for _ in range(ROUNDS):
        copy = bytearray(data)
        for _ in range(chance.choice([1, 1, 2, 8])):
            part = chance.choice(within) if within and chance.random() < 0.5 else data
            at = data.find(part) + chance.randrange(len(part))
            other = chance.randrange(len(data))
            new = chance.choice([b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f", chance.randbytes(1), data[other:][:8]])
            copy[at : at + len(new)] = new
        yield bytes(copy[: chance.randrange(len(copy))] if chance.random() < 0.05 else copy)


def answers(read, inputs):
    found = []
    for data in inputs:
        with suppress(CompileFailure):
            found.append(read(data))
    assert len(found) > ROUNDS // 10, "the damage never got past the first checks"
    return found


def sections(code, *prefixes):
    return [bytes(s.data) for name, s in read_elf(code).sections.items() if name.startswith(prefixes) and s.data]


def assert_sound(found):
    for resources in (each for by_symbol in found for each in by_symbol.values()):
        for name in ("registers", "shared_bytes", "stack_bytes", "spill_bytes", "scalar_registers", "launch_bounds"):
            assert getattr(resources, name) is None or getattr(resources, name) >= 0


def test_elf_reader_agrees_with_readelf(compiler, build, tmp_path):
    code = build(compiler, HUNGRY, "calls").code
    rows = [line.partition("]")[2].split() for line in readelf(tmp_path, code, "--sections").splitlines()]
    expected = {row[0]: int(row[4], 16) for row in rows if row and row[0].startswith(".")}
    assert {name: section.size for name, section in read_elf(code).sections.items() if name} == expected


@pytest.mark.parametrize("options", [[], ["-rdc=true"]], ids=["whole", "linked"])
def test_damaged_cubin(any_nvrtc, build, options):
    module = build(any_nvrtc, HUNGRY, "calls", options=options)
    inputs = damaged(module.code, module.code[:64], module.code[-1500:], *sections(module.code, ".nv.", ".symtab"))
    assert_sound(answers(lambda code: cubin_resources(code, module.log, Target("sm_90")), inputs))


def test_damaged_amd_code_object(hiprtc, build):
    code = build(hiprtc, HUNGRY, "calls").code
    assert_sound(answers(hsaco_resources, damaged(code, *sections(code, ".note"))))
    answers(hsaco_pointers, damaged(code, code[-1000:], *sections(code, ".rela", ".dynsym")))


def test_damaged_ptx(any_nvrtc, build):
    def read(code):
        text = code.decode(errors="replace")
        assert len(without_unused_variables(text, unresolved(text))[0]) <= len(text)
        assert oldest_driver(text) >= (4, 0)
        return ptx_resources(text)

    source = HUNGRY.replace("COUNT = 48", "COUNT = 2")
    assert_sound(answers(read, damaged(build(any_nvrtc, source, "tiled", target="compute_80").code)))


def test_damaged_log(any_nvrtc, build):
    module = build(any_nvrtc, HUNGRY + "#warning one\n", "calls")
    log = module.log.encode() + b"k.cu:3:1: fatal error: no\nptxas k.ptx, line 2; error   : bad\n"

    def read(data):
        text = data.decode(errors="replace")
        assert all(diagnostic.text in text for diagnostic in parse_log(text))
        assert str(CompileFailure.from_log("tool", text))
        return cubin_resources(module.code, text, Target("sm_80"))

    assert_sound(answers(read, damaged(log)))


def test_damaged_source():
    for data in damaged(b"#if A\n#include <a> /* b */\n#endif\n" + HUNGRY.encode()):
        text = data.decode(errors="replace")
        assert text.startswith(leading_includes(text))
        assert all(name in text for name in ParameterNames(text).of("calls", 2) or ())


@pytest.mark.parametrize(
    ("version", "cuda"), [("8.0", (12, 0)), ("8.5", (12, 5)), ("8.6", (12, 7)), ("8.8", (12, 9)), ("9.5", (13, 5))]
)
def test_ptx_version_gives_the_oldest_driver(version, cuda):
    assert oldest_driver(f"//\n.version {version}\n") == cuda
