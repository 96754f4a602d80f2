"""Compiles one variant of a Triton function for one target, with no GPU. This runs in a worker."""

from __future__ import annotations

import io
import os
import sys
import tempfile
import traceback
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from rtcbuild.compilers.binary import read_module
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.cubin import cubin_resources
from rtcbuild.compilers.diagnostics import CompileFailure, parse_log
from rtcbuild.compilers.jobs import Diagnostic, Entry, FixedLaunch, Job, Module
from rtcbuild.compilers.triton.loading import PythonLoader
from rtcbuild.compilers.triton.request import TritonRequest, read_request
from rtcbuild.compilers.triton.signature import TritonSignature, match
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.messages import suggestion
from rtcbuild.spec.triton import OPTIONS
from rtcbuild.text.python_imports import PythonProject

_LAST_PORTABLE = 89  # From 9.0 on, Triton writes only for the `a` targets.
_SCRATCH_ALIGN = 256
_CONSTANT_STORE = "constant pointer"


def compile_triton(compiler: Compiler, job: Job) -> Module:
    """Raises CompileFailure."""
    request, main = read_request(job.options), Path(os.path.normpath(job.root / job.name))
    project = PythonProject(main, [job.root, *(job.root / folder for folder in job.include_dirs)])
    loader = PythonLoader(project, job.root, absolute_names=job.debug or job.lineinfo)
    printed = io.StringIO()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(printed):
        _configure(compiler, job, folder)
        try:
            function = _function(loader, project, main, request.function)
            signature, compiled = _compile(function, request, job)
        except CompileFailure:
            raise
        except (Exception, SystemExit) as error:  # It may come from the project's own code.
            raise _failure(error, loader, job, printed.getvalue()) from None
    return _module(compiled, signature, job.target, printed.getvalue())


def _configure(compiler: Compiler, job: Job, folder: str) -> None:
    """Triton's own cache is never shared: it can hand back the bytes of another folder's file."""
    os.environ.update(
        TRITON_CACHE_DIR=folder,
        TRITON_DISABLE_LINE_INFO="0" if job.debug or job.lineinfo else "1",
        TRITON_DEFAULT_FP_FUSION="1",
        TRITON_DUMP_PTXAS_LOG="1",
    )
    if "triton" not in sys.modules:
        sys.path.insert(0, str(compiler.path.parent))


def _function(loader: PythonLoader, project: PythonProject, main: Path, name: str) -> Any:
    from triton.runtime import JITFunction

    file = project.read(main)
    if name not in file.names and not file.has_star:
        raise CompileFailure.saying(f"{main.name} has no '{name}'{suggestion(name, sorted(file.names))}", entry=0)
    found: Any = loader.value(main, name)
    while not isinstance(found, JITFunction) and hasattr(found, "fn"):  # An autotuner, or another wrapper.
        found = found.fn
    if not isinstance(found, JITFunction):
        advice = "Name the kernel itself, and not the Python function that launches it."
        raise CompileFailure.saying(f"'{name}' is not a @triton.jit function", advice=advice, entry=0)
    return found


def _compile(function: Any, request: TritonRequest, job: Job) -> tuple[TritonSignature, Any]:
    import triton
    from triton.compiler.errors import CompilationError

    signature = match(request, function, lambda name: triton.language.dtype(_long_name(name)))
    options = {name: request.values[name] for name in OPTIONS if name in request.values}

    guarded = triton.compiler.ASTSource(function, signature.types, signature.constants, signature.hints)
    types = {name: kind.replace("*k", "*") for name, kind in signature.types.items()}
    source = triton.compiler.ASTSource(function, types, signature.constants, signature.hints)
    translate = source.make_ir

    def translate_twice(*args: object, **kwargs: object) -> object:
        """Constant pointers show a store to an input. They are another type to the code, so that result is dropped."""
        try:
            guarded.make_ir(*args, **kwargs)
        except CompilationError as error:
            if any(_CONSTANT_STORE in str(cause) for cause in _causes(error)):
                raise
        return translate(*args, **kwargs)

    source.make_ir = translate_twice
    return signature, triton.compile(source, _gpu(job.target), {**options, "debug": job.debug})


def _long_name(name: str) -> str:
    """`tl.dtype` spells integers otherwise than a signature does."""
    return "int1" if name == "u1" else {"i": "int", "u": "uint"}.get(name[0], name[0]) + name[1:]


def _gpu(target: Target) -> Any:
    from triton.backends.compiler import GPUTarget

    if target.kind == "hsaco":
        return GPUTarget("hip", target.name, 64 if target.name.startswith("gfx9") else 32)
    is_portable = target.kind == "ptx" and not target.suffix
    return GPUTarget("cuda", min(target.cc, _LAST_PORTABLE) if is_portable else target.cc, 32)


def _module(compiled: Any, signature: TritonSignature, target: Target, log: str) -> Module:
    facts = compiled.metadata
    code = compiled.asm["ptx"].encode() if target.kind == "ptx" else compiled.kernel
    module = read_module(code, target, [Entry(facts.name)])
    (function,) = module.functions
    # Pointers to scratch memory, for the kernel and then for a profiler, follow the parameters that the source has.
    sizes = [parameter.size for parameter in function.parameters]
    visible = [parameter.size for parameter in signature.parameters if parameter.kind != "constant"]
    hidden = len(sizes) - len(visible)
    scratch = getattr(facts, "global_scratch_size", 0)  # AMD has none.
    unknown = getattr(facts, "profile_scratch_size", 0) or getattr(facts, "global_scratch_align", 1) > _SCRATCH_ALIGN
    if unknown or not bool(scratch) <= hidden <= 2 or sizes != visible + [8] * hidden:
        raise CompileFailure.saying(
            f"Triton gave this function parameters of {sizes} bytes, where {visible} and its scratch were expected",
            advice="Pass a narrow float as float32, or use another version of Triton.",
            entry=0,
        )
    launch = FixedLaunch(
        threads=facts.num_warps * facts.target.warp_size,
        shared=facts.shared,
        cluster=facts.num_ctas,
        hidden=hidden,
        scratch=scratch,
    )
    used = function.resources
    if target.kind == "cubin" and used.spill_bytes is None:  # The assembler's log has the figure.
        used = cubin_resources(module.code, log, target)[facts.name]
    parameters, names = tuple(signature.parameters), tuple(signature.names)
    function = replace(function, parameters=parameters, parameter_names=names, resources=used, launch=launch)
    return replace(module, functions=(function,))


def _causes(error: BaseException | None) -> list[BaseException]:
    """Return an error and those behind it, the deepest last."""
    return [error, *_causes(error.__cause__)] if error else []


def _failure(error: BaseException, loader: PythonLoader, job: Job, printed: str) -> CompileFailure:
    """Point at the deepest line of the project's own files that the error passed through."""
    file, line = None, None
    for cause in _causes(error):
        frames = [one for one in traceback.extract_tb(cause.__traceback__) if one.filename in loader.texts]
        if isinstance(cause, SyntaxError) and cause.filename:
            file, line = cause.filename, cause.lineno
        elif place := _place_in_function(cause, loader):
            file, line = place
        elif frames:
            file, line = frames[-1].filename, frames[-1].lineno
    deepest = _causes(error)[-1]
    text = getattr(deepest, "error_message", None) or f"{type(deepest).__name__}: {getattr(deepest, 'msg', deepest)}"
    advice = ""
    if _CONSTANT_STORE in text:
        advice = "It writes an array that 'args' declares 'in'; declare that one 'inout' or 'out'."
    elif isinstance(deepest, ImportError):
        advice = "The kernel needs that import. Install the package, or add the module's folder to `include_dirs`."
    first, _, rest = text.strip().partition("\n")
    found = Diagnostic(file and os.path.relpath(job.root / file, job.root), line, "error", first, rest[:1000])
    assembler = [one for one in parse_log(text) if one.severity == "error"] if file is None else []
    return CompileFailure(assembler or [found], f"{printed}{''.join(traceback.format_exception(error))}", advice)


def _place_in_function(error: BaseException, loader: PythonLoader) -> tuple[str, int] | None:
    """Triton's errors have a function's text from its `def` on, and a line of that."""
    source, line = getattr(error, "src", None), getattr(getattr(error, "node", None), "lineno", None)
    if isinstance(source, str) and line:
        head = source.partition("\n")[0].strip()
        for name, text in loader.texts.items():
            starts = [number for number, own in enumerate(text.split("\n")) if own.strip() == head]
            if starts:
                return name, starts[-1] + line
    return None
