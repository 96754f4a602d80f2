"""Draft a spec for files that exist already, from what the compiler says of their kernels."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rtcbuild.builder import images
from rtcbuild.builder.compiling import CompileContext, compile_units
from rtcbuild.builder.grouping import Grouper
from rtcbuild.builder.listing import list_kernels
from rtcbuild.builder.modules import planned, with_entries
from rtcbuild.builder.requests import RequestMaker
from rtcbuild.compilers.jobs import CType, Function
from rtcbuild.compilers.parameter_names import ParameterNames
from rtcbuild.lower.inferred import parameter_names
from rtcbuild.runtime.errors import CompileError, SpecError
from rtcbuild.spec.model import Kernel, Spec
from rtcbuild.spec.reader import spec_from_text
from rtcbuild.text import cxx
from rtcbuild.text.decoding import decode

_TORCH_INCLUDE = re.compile(r"#\s*include\s*[<\"](torch|ATen|c10)/")
_HOST_CODE = re.compile(r"<<<|\bint\s+main\s*\(")
_GUIDE = """\
# The compiler knows each parameter's type, and only you know the rest. Each kernel can be called as it is, with
# grid= and block=. To have calls checked and launched for you, go through them one at a time:
# - Name the sizes in place of [...], as in [rows, cols]. A scalar with a size's name is then filled in.
# - Write `out` for an `inout` array that is only written. It is then allocated and returned.
# - Give `launch`."""


@dataclass(frozen=True)
class _File:
    """An item of `modules`."""

    source: str
    compat: str = ""
    left_out: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    has_entries: bool = True


def draft(path: Path, head: str, sources: Sequence[Path], headers: Sequence[Path], context: CompileContext) -> str:
    """Return the text of a spec that is to lie at `path` and start with `head`. Raises Error, and leaves no trace."""
    if headers:
        head += f"include_dirs: [{', '.join(_quoted(_way(path, folder)) for folder in headers)}]\n"
    new = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)  # The compiler works there.
    try:
        return _draft(path, head, sources, context)
    finally:
        for folder in new:
            folder.rmdir()


def _way(spec: Path, path: Path) -> str:
    return Path(os.path.relpath(path, spec.parent)).as_posix()


def _draft(path: Path, head: str, sources: Sequence[Path], context: CompileContext) -> str:
    files = [_examined(path, head, source, context) for source in dict.fromkeys(sources)]
    modules = [file for file in files if file.has_entries]
    if not modules:
        found = "; ".join(f"{file.source} has {', '.join(file.templates) or 'none'}" for file in files)
        raise SpecError(
            f"there is no kernel that is not a template ({found}). Only you know a template's arguments: "
            "run `rtcbuild init` without --from, and give them under 'entry'"
        )
    try:
        text = head + _modules(modules, prefixed=False)
        spec = with_entries(spec_from_text(text, path), context)
    except SpecError:  # Two files have a kernel of one name.
        text = head + _modules(modules, prefixed=True)
        spec = with_entries(spec_from_text(text, path), context)
    functions = _functions(spec, context)
    lines = ["", _GUIDE, "kernels:"]
    for kernel in spec.kernels:
        lines += [*_kernel(kernel, functions[kernel.name]), ""]
    for file in files:
        lines += (line for name in file.templates for line in _template(file, name))
    return text + "\n".join(lines).rstrip() + "\n"


def _examined(path: Path, head: str, source: Path, context: CompileContext) -> _File:
    """Find out what a file needs to compile, and which of its kernels cannot be entries."""
    text = decode(source.read_bytes(), str(source))
    first = "torch" if _TORCH_INCLUDE.search(text) else "host" if _HOST_CODE.search(cxx.skeleton(text)) else ""
    errors = []
    for compat in dict.fromkeys([first, first or "host", "torch"]):
        file = _File(_way(path, source), compat)
        spec = spec_from_text(head + _modules([file], prefixed=False), path)
        try:
            (found,) = list_kernels([spec.modules[0].kernel], partial(planned, spec), RequestMaker(spec), context)
        except CompileError as error:
            errors.append(error)
            continue
        plain = [[name for name in names if "<" not in name] for names in found.names.values()]
        counts = [Counter(name.rpartition("::")[2] for name in names) for names in plain]
        single = {name for one in counts for name in one}
        twice = sorted({name for one in counts for name, count in one.items() if count > 1})
        # A name that is written after `__global__`, and that no compile had, is a template's.
        templates = [name for name in ParameterNames(text).functions if name not in single and not name.isupper()]
        macro_words = cxx.words(re.findall(r"(?m)^\s*#\s*define\b.*", cxx.spliced(text)))
        templates = [name for name in templates if name not in macro_words or f"{name}<" in text]
        return replace(file, left_out=tuple(twice), templates=tuple(templates), has_entries=len(single) > len(twice))
    raise errors[0]


def _modules(files: Sequence[_File], *, prefixed: bool) -> str:
    lines = ["", "modules:  # Each kernel of these files that is not a template is built."]
    stems = Counter(Path(file.source).stem for file in files)
    for number, file in enumerate(files, 1):
        lines.append(f"  - source: {_quoted(file.source)}")
        if file.compat:
            lines.append(f"    compat: {file.compat}")
        if file.left_out:
            patterns = json.dumps([f"!{name}" for name in file.left_out])
            lines.append(f"    entries: {patterns}  # Several functions have each of these names.")
        if prefixed:
            stem = Path(file.source).stem
            lines.append(f'    prefix: "{"_" * stem[0].isdigit()}{{{{ stem }}}}{number if stems[stem] > 1 else ""}_"')
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """Spell a path in YAML."""
    return text if re.fullmatch(r"[\w./][\w./-]*", text) else json.dumps(text, ensure_ascii=False)


def _functions(spec: Spec, context: CompileContext) -> Mapping[str, Function]:
    grouper = Grouper(spec, partial(planned, spec))
    units = [unit for batch in grouper.batches(spec.kernels) for unit in grouper.units(batch)]
    found = images.pieces(compile_units(units, context))
    return {one.request.variant.kernel.name: one.function for one in reversed(found)}


def _kernel(kernel: Kernel, function: Function) -> Iterator[str]:
    yield f"  {kernel.name}:"
    yield "    args:" if function.parameters else "    args: {}"
    for name, ctype in zip(parameter_names(kernel, function), function.parameters, strict=True):
        yield f"      {name}: {_argument(ctype)}"
    yield "    # launch: {grid: cdiv(n, 256), block: 256}"


def _argument(ctype: CType) -> str:
    if ctype.kind != "pointer":
        return ctype.dtype if ctype.kind == "scalar" and ctype.dtype and ctype.lanes == 1 else "struct"
    short = f"{'in' if ctype.const else 'inout'} {ctype.dtype or 'uint8'}[...]"
    if ctype.tag == "void":
        return f"{short}  # It is a void*: name the dtype."
    if ctype.dtype is None:
        return f'{{type: "{short}", reinterpret: true}}  # Its elements have {ctype.element_size} bytes.'
    return short if ctype.lanes == 1 else f'{{type: "{short}", reinterpret: true}}  # Read {ctype.lanes} at a time.'


def _template(file: _File, name: str) -> Iterator[str]:
    yield f"  # {name}:  # A template: give its arguments."
    yield f"  #   source: {_quoted(file.source)}"
    if file.compat:
        yield f"  #   compat: {file.compat}"
    yield f"  #   entry: {name}<{{{{ T }}}}>"
    yield "  #   dtypes: [float16, float32]"
    yield ""
