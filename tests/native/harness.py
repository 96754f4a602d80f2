"""Compiles the core into programs and libraries that test it."""

import re
from pathlib import Path

from tests.support.projects import REPOSITORY, run, succeeded

HERE = Path(__file__).parent
NATIVE = REPOSITORY / "src/rtcbuild/core"
CORE = sorted(NATIVE.glob("*.c"))
OPS = re.findall(r"^OP\((\w+),", (NATIVE / "ops.h").read_text(), re.MULTILINE)


def compile_with_core(output, sources, *flags):
    command = ["gcc", "-I", NATIVE, *flags, *sources, *CORE, "-ldl", "-lm", "-pthread", "-o", output]
    succeeded(run(*command))
    return output
