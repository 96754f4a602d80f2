"""Writes a bundle as a C header and one C source, which holds the images and a copy of the launcher's core."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rtcbuild import __version__
from rtcbuild.bundles.atomic import replacing
from rtcbuild.bundles.contents import read_contents
from rtcbuild.export.c_api import Argument, Function, functions_of
from rtcbuild.export.c_tables import tables
from rtcbuild.export.c_text import Names, comment, identifier
from rtcbuild.runtime.errors import BundleError, SpecError
from rtcbuild.runtime.programs import check_programs

_PARTS = Path(__file__).with_name("c_parts")
_CORE = Path(__file__).parents[1] / "runtime" / "native"
_INCLUDE = re.compile(r'^#include (?:"(.+)"|<.+>).*\n', re.MULTILINE)
# In a folder that is searched for includes, a header of such a name would hide the system's.
_SYSTEM_HEADERS = """
alloca assert complex ctype cuda cuda_runtime dlfcn endian errno features fenv float inttypes limits locale math memory
pthread sched signal stdarg stdbool stddef stdint stdio stdlib string strings threads time unistd wchar
"""
_WIDTH = 120
_MARK = "Written by `rtcbuild export --c`"


def write_c(bundle: object, folder: Path, prefix: str | None = None) -> list[Path]:
    """Write the files, and replace none that it did not write. An unchanged one keeps its time, for make's sake."""
    wanted = {folder / name: text.encode() for name, text in c_files(bundle, prefix).items()}
    found = {path: path.read_bytes() for path in wanted if path.is_file()}
    for path, content in found.items():
        if content and not content.startswith(f"/* {_MARK}".encode()):
            raise BundleError(f"{path} exists, and rtcbuild did not write it; name another folder, or pass --prefix")
    for path, content in wanted.items():
        if found.get(path) != content:
            with replacing(path) as file:
                file.write(content)
    return list(wanted)


def c_files(bundle: object, prefix: str | None = None) -> dict[str, str]:
    """Return PREFIX.h and PREFIX.c by name. The prefix starts every name in them, and is by default the bundle's."""
    contents = read_contents(bundle)
    with contents.file as file:
        if contents.shard:
            raise BundleError(f"{file.where} is one shard of a build; merge the shards, and export the result")
        for kernel in contents.kernels.values():
            check_programs(kernel.record, kernel.images)
        prefix = _checked(identifier(file.name).strip("_") if prefix is None else prefix)
        names = Names([f"{prefix}_error", f"{prefix}_preload"])
        functions = functions_of(contents, prefix, names)
        origin = comment(f"{_MARK} {__version__} from the bundle {file.name!r}. Changes are lost at the next export.")
        header = [origin, *_header(prefix, functions)]
        source = [origin, *_source(prefix, functions, names), tables(contents, functions)]
    return {f"{prefix}.h": "\n\n".join(header) + "\n", f"{prefix}.c": "\n\n".join(source) + "\n"}


def _checked(prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,127}", prefix):
        why = "it must be a letter and then up to 127 ASCII letters, digits and underscores"
    elif re.match(r"rtcb(uild)?(_|$)", prefix.lower()):
        why = "the launcher's own names start so"
    elif prefix in _SYSTEM_HEADERS.split():
        why = f"{prefix}.h would hide the system's header"
    else:
        return prefix
    raise SpecError(f"{prefix!r} cannot be the prefix of the C names, because {why}; choose another with --prefix")


def _header(prefix: str, functions: Sequence[Function]) -> Iterator[str]:
    yield f"#ifndef RTCBUILD_BUNDLE_{prefix}_H\n#define RTCBUILD_BUNDLE_{prefix}_H"
    yield (_PARTS / "types.h").read_text("ascii").rstrip()
    yield '#ifdef __cplusplus\nextern "C" {\n#endif'
    yield f"/* Why the calling thread's last failed call to this bundle failed. */\nconst char *{prefix}_error(void);"
    yield (
        "/* Loads every image that a GPU can run now, and not at each kernel's first call. -1 is the current GPU. */\n"
        f"rtcbuild_status {prefix}_preload(int device);"
    )
    for function in functions:
        yield from _declarations(function)
    yield "#ifdef __cplusplus\n}\n#endif\n\n#endif"


def _declarations(function: Function) -> Iterator[str]:
    for argument in function.arguments:
        if argument.enumerators:
            pairs = enumerate(zip(argument.enumerators, argument.spellings, strict=True), 1)
            values = "".join(f"  {name} = {value}, {comment(label)}\n" for value, (name, label) in pairs)
            yield f"typedef enum {{\n{values}}} {argument.ctype};"
    fields = "".join(f"  {f'{one.ctype} {one.c_name}; {_note(one)}'.rstrip()}\n" for one in function.fields)
    common = "  rtcbuild_number device, shared;\n  rtcbuild_dims grid, block;\n"
    yield f"typedef struct {{\n{fields}{common}}} {function.options};"
    about = "\n\n".join(filter(None, [function.kernel.signature, function.kernel.record.doc]))
    names = [argument.c_name for argument in function.parameters]
    yield f"{comment(about)}\n{_prototype(function, names, only_shapes=False, default=' RTCBUILD_OPTIONAL')};"
    if function.shapes:
        about = "/* Gives each output the dtype and shape that this call needs, and launches nothing. */"
        yield f"{about}\n{_prototype(function, names, only_shapes=True, default=' RTCBUILD_OPTIONAL')};"


def _note(argument: Argument) -> str:
    return comment(argument.note) if argument.note else ""


def _prototype(function: Function, names: Sequence[str], *, only_shapes: bool, default: str = "") -> str:
    parameters = [
        f"{argument.ctype} {'*' * (only_shapes and argument.is_output)}{name}"
        for argument, name in zip(function.parameters, names, strict=True)
    ]
    parameters += [*["void *stream"] * (not only_shapes), f"const {function.options} *options{default}"]
    start = f"rtcbuild_status {function.shapes if only_shapes else function.name}("
    line = f"{start}{', '.join(parameters)})"
    return line if len(line) < _WIDTH else start + ",".join(f"\n    {one}" for one in parameters) + ")"


def _definition(function: Function, number: int, only_shapes: bool) -> str:
    names = {argument.name: f"a{position}" for position, argument in enumerate(function.parameters)}
    given = [
        f".array = {names[one.name]}"
        if only_shapes and one.is_output
        else one.given(names.get(one.name, f"chosen.{one.c_name}"))
        for one in function.arguments
    ]
    rows = "".join(f"      {{{one}}},\n" for one in given or [".array = NULL"])
    return (
        f"{_prototype(function, list(names.values()), only_shapes=only_shapes)} {{\n"
        f"  static const {function.options} none;\n"
        f"  {function.options} chosen = options ? *options : none;\n"
        f"  const rtcb_given given[] = {{\n{rows}  }};\n"
        f"  return rtcb_serve(&(rtcb_request){{{number}, {only_shapes:d}, given, {'NULL' if only_shapes else 'stream'},"
        " chosen.device, chosen.shared, chosen.grid, chosen.block});\n}"
    )


def _source(prefix: str, functions: Sequence[Function], names: Names) -> Iterator[str]:
    yield f'#ifdef __cplusplus\n#error "Compile {prefix}.c as C11. Only its header is also C++."\n#endif'
    # The images are long strings, and one file's locals may hide another's statics once they are joined.
    yield "\n".join(f'#pragma GCC diagnostic ignored "-W{name}"' for name in ("overlength-strings", "shadow"))
    yield f'#include "{prefix}.h"'
    seen = {"types.h"}
    yield _pasted([_PARTS / "entry.h"], seen, set())
    yield f"const char *{prefix}_error(void) {{ return rtcb_last_error(); }}"
    yield f"rtcbuild_status {prefix}_preload(int device) {{ return rtcb_preload(device); }}"
    for number, function in enumerate(functions):
        yield _definition(function, number, only_shapes=False)
        if function.shapes:
            yield _definition(function, number, only_shapes=True)

    system: set[str] = set()
    core = _pasted(sorted(path for path in _CORE.glob("*.c") if not path.name.startswith("py_")), seen, system)
    host = _pasted(sorted(_PARTS.glob("*.c")), seen, system)
    yield "".join(sorted(system)).rstrip()
    private = {*re.findall(r"\brtcb_\w+", core), *names.taken.intersection(re.findall(r"\w+", core + host))}
    yield "/* Each bundle has a launcher of its own, so that several link into one program. */\n" + "\n".join(
        f"#define {name} {name}_in_{prefix}" for name in sorted(private)
    )
    yield f"#pragma GCC visibility push(hidden)\n\n{core}\n\n{host}\n\n#pragma GCC visibility pop"


def _pasted(paths: Iterable[Path], seen: set[str], system: set[str]) -> str:
    """Join C files, with the headers that are not yet `seen` in place. System includes are moved into `system`."""

    def included(line: re.Match[str]) -> str:
        if not line[1]:
            system.add(line[0])
        if not line[1] or line[1] in seen:
            return ""
        path = _PARTS / line[1] if (_PARTS / line[1]).exists() else _CORE / line[1]
        return _pasted([path], seen, system) + "\n"

    texts = []
    for path in paths:
        text = path.read_text("utf-8")
        if re.search(r"^#ifndef \w+_H$", text, re.MULTILINE):  # A header with no guard is a table, read many times.
            seen.add(path.name)
        # A source's macros must not reach the next.
        macros = re.findall(r"^#define (\w+)", text, re.MULTILINE) if path.suffix == ".c" else []
        texts.append((_INCLUDE.sub(included, text) + "".join(f"#undef {name}\n" for name in macros)).rstrip())
    return "\n\n".join(texts)
