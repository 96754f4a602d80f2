"""Makes jobs from short descriptions, and asks NVIDIA's own tools what the answers should be."""

import os
import re
import shutil
from pathlib import Path

from rtcbuild import CompileError
from rtcbuild.compilers import choose
from rtcbuild.compilers.driver import compile_job
from rtcbuild.compilers.jobs import Entry, Job
from rtcbuild.runtime.targets import Target
from tests.support.needs import need, need_module
from tests.support.projects import run, succeeded

HERE = Path(__file__).parent
NVRTC = [f"nvrtc-{major}" for major in os.environ.get("RTCBUILD_CUDA", "").split() or (12, 13)]
FILL = 'extern "C" __global__ void k(float* x) { x[threadIdx.x] = 1; }\n'


def installed(label):
    """Return a compiler by a label such as `nvrtc-12` or `nvcc`, or skip the test."""
    name, _, major = label.partition("-")
    if name == "hiprtc":
        need_module("msgpack")
    try:
        return choose(name, [], int(major) if major else None)
    except CompileError as error:
        reason = str(error)
    return need(False, reason)


def make_job(root, source, *entries, target="sm_80", name="k.cu", files=None, **settings):
    """An entry may be given as its expression. The default is `k`."""
    for path, content in (files or {}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
    entries = tuple(Entry(entry) if isinstance(entry, str) else entry for entry in entries or ["k"])
    settings = {key: tuple(value) if isinstance(value, list) else value for key, value in settings.items()}
    for key in ("include_dirs", "link"):
        settings[key] = tuple(root / path for path in settings.get(key, ()))
    return Job(source=source, name=name, root=root, target=Target(target), entries=entries, **settings)


def compile_source(root, compiler, source, *entries, pch=None, **settings):
    settings.setdefault("target", "gfx942" if compiler.name == "hiprtc" else "sm_80")
    return compile_job(compiler, make_job(root, source, *entries, **settings), pch)


def readelf(folder, code, *options):
    need(shutil.which("readelf"), "needs readelf")
    (folder / "image.elf").write_bytes(code)
    return succeeded(run("readelf", "--wide", *options, folder / "image.elf"))


def nvcc_figures(nvcc, folder, *arguments):
    """Run nvcc as a user would, and return the numbers that it prints for each kernel, by their words."""
    process = run(nvcc.path, "--resource-usage", *arguments, "-o", "oracle.out", cwd=folder)
    succeeded(process)
    parts = re.split(r"(?:Compiling entry function|nvlink info +: Function properties for) '(\w+)'", process.stderr)
    figures = {}
    for kernel, text in zip(parts[1::2], parts[2::2], strict=True):
        figures[kernel] = {}
        for number, words in re.findall(r"(\d+) (?:bytes )?([a-z][a-z ]*[a-z])", text):
            figures[kernel].setdefault(words, []).append(int(number))
    return figures


def stored(ptx):
    """Return the constants that PTX stores, in order."""
    ptx = next(kernel for kernel in ptx.split(".entry") if "st.volatile" in kernel)
    values = dict(re.findall(r"mov\.\w+\s+(%r\d+), (-?\d+);", ptx))
    return [int(values.get(value, value)) for value in re.findall(r"st\.volatile\S*\s+\[.*?\], (\S+);", ptx)]
