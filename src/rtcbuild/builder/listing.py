"""Ask a compiler which kernels a whole file has. Only it knows what the macros make."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from operator import eq, ge, gt, le, lt, ne

from rtcbuild.builder.compiling import CompileContext, compile_units
from rtcbuild.builder.grouping import Planner
from rtcbuild.builder.headers import IncludeClosure
from rtcbuild.builder.requests import RequestMaker
from rtcbuild.builder.seams import Listener
from rtcbuild.builder.units import Unit
from rtcbuild.compilers.symbols import source_name
from rtcbuild.plan import Variant
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.messages import error
from rtcbuild.spec.model import KernelSpec
from rtcbuild.text import cxx

_DIRECTIVE = re.compile(r"^[^\S\n]*(?:#|%:)[^\S\n]*(?:if|elif|define)\w*(.*)", re.MULTILINE)
_COMPARED = re.compile(r"(?:^|(?<=[(&|]))\s*__CUDA_ARCH__\s*([<>]=?|[=!]=)\s*([1-9]\d{0,5})(?=\s*(?:$|\)|&&|\|\|))")
_OPERATORS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
_DEFINED = re.compile(r"\bdefined\s*\(?\s*__CUDA_ARCH__\b|^\s*__CUDA_ARCH__\s*$")
_ABOUT_THE_TARGET = re.compile(r"ARCH|_SM_?\d|PROVIDES|TARGET")
_MADE_UNIQUE = re.compile(r"^__nv_static_\w*?_(?=_Z)")  # What relocatable code puts before a static kernel's symbol.

_Comparisons = list[tuple[str, int]] | None


@dataclass(frozen=True)
class Listing:
    """A file's kernels by their C++ names, with an overloaded one as often as it is defined."""

    names: dict[tuple[Variant, Target], Sequence[str]]
    depends_on_target: bool  # So other targets than these may have other kernels.


def list_kernels(
    files: Sequence[KernelSpec], planner: Planner, maker: RequestMaker, context: CompileContext
) -> list[Listing]:
    """Return a listing for each of `files`, which are kernels in all but their entry."""
    comparisons = cache(_comparisons)
    units: dict[object, Unit] = {}
    asked: list[dict[tuple[Variant, Target], Unit]] = []
    varying = []
    for file in files:
        variants, compilers = planner(file)
        requests = [maker.request(one, target, compilers[target]) for one in variants for target in one.targets]
        if any("symbol" in request.rendered.names for request in requests):
            advice = "give each kernel a name of its own, or list the template under 'kernels'"
            raise error(file.at, f"a module has many kernels, so it cannot use 'symbol'; {advice}")
        tests = [None if file.binary else comparisons(r.job.source, r.job.options, r.includes) for r in requests]
        asked.append({})
        varying.append(any(found != [] for found in tests))
        for request, found in zip(requests, tests, strict=True):
            job = replace(request.job, entries=(), listing=True)
            alike = (replace(job, target=Target("sm_80")), request.compiler, _as_preprocessed(job.target, found))
            if alike not in units:
                units[alike] = Unit(job, request.compiler, request.includes, (request,), (0,))
            asked[-1][request.variant, job.target] = units[alike]
    finished = compile_units(list(units.values()), replace(context, listener=_WarningsOnly(context.listener)))
    names = {one.unit: [_name(function.symbol) for function in one.module.functions] for one in finished}
    return [
        Listing({place: names[unit] for place, unit in own.items()}, varies)
        for own, varies in zip(asked, varying, strict=True)
    ]


def _name(symbol: str) -> str:
    return source_name(_MADE_UNIQUE.sub("", symbol))


def _comparisons(source: str, options: Iterable[str], includes: IncludeClosure) -> _Comparisons:
    """Return how directives compare `__CUDA_ARCH__` with numbers, or None if they ask more about the target."""
    texts = (text for text in (source, *includes.texts()) if _ABOUT_THE_TARGET.search(text))
    lines = [line for text in texts for line in _DIRECTIVE.findall(cxx.without_comments(cxx.spliced(text)))]
    if any(_ABOUT_THE_TARGET.search(_DEFINED.sub("", _COMPARED.sub("", line))) for line in (*lines, *options)):
        return None
    return sorted({(sign, int(number)) for line in (*lines, *options) for sign, number in _COMPARED.findall(line)})


def _as_preprocessed(target: Target, comparisons: _Comparisons) -> object:
    """Listing costs a quarter of a compile, so targets that the preprocessor cannot tell apart share one."""
    if comparisons is None or target.kind == "hsaco":
        return target
    return tuple(_OPERATORS[sign](10 * target.cc, number) for sign, number in comparisons)


class _WarningsOnly(Listener):
    """A listing makes no image, so it is no progress."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def warning(self, text: str) -> None:
        self._listener.warning(text)
