"""Ask the compiler about each entry in the pass that compiles it.

The questions are C++ text after the source. An entry's answer is a list of integers in a type, which
include/probe/rtcbuild_probe.cuh computes and the compiler spells out in a mangled name.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from rtcbuild.compilers.diagnostics import CompileFailure, CompilerCrash
from rtcbuild.compilers.jobs import CType, Diagnostic, Entry, Function

HEADER = "rtcbuild_probe.cuh"
MEMBERS_HEADER = "rtcbuild_members.cuh"
# The questions are numbered lines of a file of this name, so that an error in one can be traced to it.
FILE = "rtcbuild-questions"

_KINDS: tuple[Literal["scalar", "pointer", "array", "struct"], ...] = ("scalar", "pointer", "array", "struct")
_FAMILIES = (
    "",
    "void",
    "layout",
    "tensormap",
    "char",
    "bool",
    "int",
    "uint",
    "float",
    "bfloat",
    "complex",
    "e4m3",
    "e5m2",
    "e8m0",
    "e2m1x2",
)
_UNSIZED = {
    "char": "int8",
    "bool": "bool",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
    "e2m1x2": "float4_e2m1fn_x2",
}
_TAGS: dict[str, Literal["void", "layout", "tensormap"]] = {
    "void": "void",
    "layout": "layout",
    "tensormap": "tensormap",
}
_COLUMNS = 5


@dataclass(frozen=True)
class Question:
    """A line of C++ about an entry, and what it means when the line does not compile."""

    entry: int
    text: str
    fault: str
    needs: str = ""  # Lines that must come before all the questions.


def questions(entries: Sequence[Entry]) -> list[Question]:
    asked = [question for index, entry in enumerate(entries) for question in _ask(index, entry)]
    if names := _member_names(entries):
        asked[0] = replace(asked[0], needs=_numbered(names))
    return asked


def _member_names(entries: Sequence[Entry]) -> list[str]:
    lists = dict.fromkeys(entry.member_names for entry in entries)
    return list(dict.fromkeys(name for names in lists for name in names))


def _numbered(names: Sequence[str]) -> str:
    lines = "".join(f"#ifndef {name}\nRTCB_NAME({number}, {name})\n#endif\n" for number, name in enumerate(names, 1))
    return f"#define RTCB_NAMES {len(names)}\n#include <{MEMBERS_HEADER}>\nnamespace rtcb_probe {{\n{lines}}}\n"


def _ask(index: int, entry: Entry) -> Iterator[Question]:
    signature, numbers, types = f"rtcb_entry{index}", [], []
    text = f"typedef decltype(rtcb_probe::rtcb_signature_of(&{entry.expression})) {signature};"
    yield Question(index, text, not_a_kernel(entry))
    for n, (position, path) in enumerate(entry.fields):
        name = f"{signature}_field{n}"
        member = f"decltype((({name}_of*)0)->{path})"
        if path.endswith("]"):  # The type of an array's element comes as a reference.
            member = f"rtcb_probe::rtcb_referent<{member}>::rtcb_type"
        text = (
            f"typedef {signature}::rtcb_parameter<{position}> {name}_of;"
            f" RTCB_FIELD({name}, {member}, RTCB_OFFSET({name}_of, {path}))"
        )
        yield Question(index, text, f"parameter {position + 1} of '{entry.expression}' has no field '{path}'")
        numbers.append(f"{name}_at")
        types.append(name)
    for n, ctype in enumerate(entry.sizeofs):
        name = f"{signature}_size{n}"
        yield Question(index, f"enum {{ {name} = sizeof({ctype}) }};", f"cannot take the size of '{ctype}'")
        numbers.append(name)
    for n, constant in enumerate(entry.constants):
        name = f"{signature}_constant{n}"
        # A template's argument takes no float and no number that it would have to cut, as a cast would.
        text = f"enum : long long {{ {name} = rtcb_probe::rtcb_integer<({constant})>::rtcb_number }};"
        yield Question(index, text, f"'{constant}' is not an integer constant that int64 holds")
        numbers.append(name)
    for n, variable in enumerate(entry.variables):
        name = f"{signature}_variable{n}"
        yield Question(index, f"typedef decltype({variable}) {name};", not_a_variable(variable))
        types.append(name)
    answer = f"rtcb_probe::rtcb_answer<{', '.join(numbers)}>"
    if entry.member_names:
        owners = ", ".join([str(entry.members == "pointees").lower(), signature, *types])
        answer = f"rtcb_probe::rtcb_joined<{answer}, rtcb_probe::rtcb_all_members<{owners}>::rtcb_type>::rtcb_type"
    arguments = ", ".join([answer, *types])
    text = f"typedef {signature}::rtcb_describe<{arguments}> {answer_type(index)};"
    yield Question(index, text, f"cannot describe the parameters of '{entry.expression}'")


def answer_type(index: int) -> str:
    return f"rtcb_entry{index}_answer"


def addresses(entries: Sequence[Entry]) -> list[Question]:
    """Return what must have a symbol, as address expressions: each entry, followed by its variables."""
    found = []
    for index, entry in enumerate(entries):
        found.append(Question(index, one_line(f"&{entry.expression}"), not_a_kernel(entry)))
        found += [Question(index, one_line(f"&{name}"), not_a_variable(name)) for name in entry.variables]
    return found


def carriers(entries: Sequence[Entry]) -> list[Question]:
    """For a compiler that reports no names: a variable for each address, with the entry's answer in its own name."""
    found = []
    for n, address in enumerate(addresses(entries)):
        name = f"rtcb_probe::rtcb_carrier<{n}, {answer_type(address.entry)}>"
        text = f"template <> __device__ const volatile void* {name} = (const volatile void*){address.text};"
        found.append(replace(address, text=text))
    return found


def carried_functions(entries: Sequence[Entry], pointers: Mapping[str, str], log: str) -> list[Function]:
    """Read the answers from the carriers, given what each variable of the compiled code points at."""
    names = {int(match[1]): name for name in pointers if (match := re.search(r"rtcb_carrierILi(\d+)E", name))}
    answers, symbols = {}, []
    for n, address in enumerate(addresses(entries)):
        if n not in names or not pointers[names[n]]:
            raise CompileFailure.saying(address.fault, log=log, entry=address.entry)
        answers[address.entry] = names[n]
        symbols.append(pointers[names[n]])
    return functions(entries, list(answers.values()), symbols)


def not_a_kernel(entry: Entry) -> str:
    return f"entry '{entry.expression}' does not name one __global__ function"


def not_a_variable(name: str) -> str:
    return f"'{name}' is not a __device__ or __constant__ variable"


def one_line(text: str) -> str:
    return " ".join(text.splitlines())


def append(source: str, asked: Sequence[Question]) -> str:
    """Return the source with the questions after it."""
    if not asked:
        return source + "\n"
    # Two line ends, since the source may stop in a backslash.
    head = f'{source}\n\n#include <{HEADER}>\n#line 1 "{MEMBERS_HEADER}"\n{asked[0].needs}#line 1 "{FILE}"\n'
    return head + "".join(one_line(question.text) + "\n" for question in asked)


def is_ours(diagnostic: Diagnostic) -> bool:
    return (diagnostic.file or "").endswith((FILE, HEADER, MEMBERS_HEADER))


def without_mentions(diagnostic: Diagnostic) -> Diagnostic:
    """A chain of instantiations may start in the questions."""
    return replace(diagnostic, detail=re.sub(rf" at line \d+ of {FILE}", "", diagnostic.detail))


def explain(failure: CompileFailure, asked: Sequence[Question]) -> CompileFailure:
    """Restate a failure so that it never points into the questions, which the author did not write."""
    if isinstance(failure, CompilerCrash):
        return failure
    own = [without_mentions(d) for d in failure.diagnostics if not is_ours(d)]
    first = failure.errors[0]
    if any(d.severity == "error" and d.file for d in own) or not is_ours(first):
        return CompileFailure(own, failure.log, failure.advice, failure.entry)
    if first.file != FILE or not first.line or first.line > len(asked):
        text = "the source ends inside a declaration, or has a macro that breaks the code after it"
        return CompileFailure.saying(text, log=failure.log, advice="Look for a missing `}` or `;` at its end.")
    question, advice = asked[first.line - 1], ""
    reason = re.sub(r"\. Input name expression was.*", "", first.text)
    if "rtcb_signature_of" in reason:
        reason = "it is overloaded, is a template that lacks arguments, or is not a void function"
        advice = "Give a template all its arguments, as in `scale<float, 256>`, and each overload a name of its own."
    return CompileFailure.saying(f"{question.fault}: {reason}", log=failure.log, advice=advice, entry=question.entry)


def functions(entries: Sequence[Entry], answers: Sequence[str], symbols: Sequence[str]) -> list[Function]:
    """Read each entry's mangled answer. `symbols` are those of `addresses(entries)`."""
    found, symbol, names = [], iter(symbols), _member_names(entries)
    for index, (entry, answer) in enumerate(zip(entries, answers, strict=True)):
        numbers = [int(number.replace("n", "-")) for number in re.findall(r"Lx(n?\d+)E", answer)]
        offsets, numbers = numbers[: len(entry.fields)], numbers[len(entry.fields) :]
        sizeofs, numbers = numbers[: len(entry.sizeofs)], numbers[len(entry.sizeofs) :]
        constants, numbers = numbers[: len(entry.constants)], numbers[len(entry.constants) :]
        rest = iter(numbers)
        inside = [_members(rest, names) for _ in range(next(rest) if entry.member_names else 0)]
        numbers = list(rest)
        rows = len(numbers) // _COLUMNS
        types = [_ctype(*numbers[row::rows]) for row in range(rows)]
        types = [replace(ctype, members=own) for ctype, own in zip(types, inside, strict=True)] if inside else types
        variables_at = rows - len(entry.variables)
        fields_at = variables_at - len(entry.fields)
        for name, ctype in zip(entry.variables, types[variables_at:], strict=True):
            if not ctype.size:  # A function has an address too.
                raise CompileFailure.saying(not_a_variable(name), entry=index)
        found.append(
            Function(
                symbol=next(symbol),
                parameters=tuple(types[:fields_at]),
                fields=tuple(zip(offsets, types[fields_at:variables_at], strict=True)),
                sizeofs=tuple(sizeofs),
                constants=tuple(constants),
                variables=tuple((next(symbol), ctype) for ctype in types[variables_at:]),
            )
        )
    return found


def _members(numbers: Iterator[int], names: Sequence[str]) -> tuple[tuple[str, int, CType], ...]:
    found = []
    while number := next(numbers):
        offset, *columns = islice(numbers, 1 + _COLUMNS)
        found.append((names[number - 1], offset, replace(_ctype(*columns), members=_members(numbers, names))))
    return tuple(sorted(found, key=lambda member: (member[1], member[0])))


def _ctype(code: int, size: int, align: int, element_size: int, element_align: int) -> CType:
    kind, family, lane_bytes = _KINDS[code & 3], _FAMILIES[code >> 8 & 255], code >> 16
    holds = kind in ("pointer", "array")
    known = family != "" and family not in _TAGS
    return CType(
        kind=kind,
        size=size,
        align=align,
        dtype=_UNSIZED.get(family, f"{family}{8 * lane_bytes}") if known else None,
        element_size=element_size if holds else 0,
        element_align=element_align if holds else 0,
        const=bool(code & 4),
        char=family == "char",
        lanes=code >> 3 & 31,
        tag=_TAGS.get(family, ""),
    )
