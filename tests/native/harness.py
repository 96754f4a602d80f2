"""Compiles the launcher's core, without its Python binding, into programs and libraries that test it."""

import re
from pathlib import Path

from tests.support.projects import REPOSITORY, run, succeeded

HERE = Path(__file__).parent
NATIVE = REPOSITORY / "src/rtcbuild/runtime/native"
CORE = sorted(path for path in NATIVE.glob("*.c") if not path.name.startswith("py_"))
OPS = re.findall(r"^OP\((\w+),", (NATIVE / "ops.h").read_text(), re.MULTILINE)


def compile_with_core(output, sources, *flags):
    command = ["gcc", "-I", NATIVE, *flags, *sources, *CORE, "-ldl", "-lm", "-pthread", "-o", output]
    succeeded(run(*command))
    return output
