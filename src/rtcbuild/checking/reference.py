"""Imports a kernel's reference function, calls it, and checks the form of its answer."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtcbuild.checking.elements import PAIRS, as_records, fields_of, unpacked
from rtcbuild.checking.inputs import CaseArray, Inputs, is_inexact
from rtcbuild.runtime import dtypes
from rtcbuild.spec.arguments import declared
from rtcbuild.spec.messages import error, listing, quote, suggestion
from rtcbuild.spec.model import Array, KernelSpec, Test


class ReferenceFailedError(Exception):
    """The reference raised, or its answer has the wrong form."""


class Reference:
    """Its function takes, by name, whichever inputs, scalars, dimensions and axes it asks for."""

    def __init__(self, kernel: KernelSpec, test: Test) -> None:
        self._test = test
        self._arrays = [one for one in declared(kernel) if isinstance(one, Array) and one.role != "scratch"]
        self._name = f"{test.file.name}:{test.function}"
        try:
            module = _import(test.file)
        except (Exception, SystemExit) as problem:
            raise error(test.at, f"cannot import the reference: {_describe(problem, test.file)}") from None
        function = getattr(module, test.function, None)
        if not callable(function):
            defined = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            problem_text = f"{test.file.name} has no function {quote(test.function)}"
            raise error(test.at, problem_text + suggestion(test.function, defined))
        self._function: Callable[..., object] = function

    def expected(self, inputs: Inputs, axes: Mapping[str, object]) -> dict[str, NDArray[Any]]:
        """Return what each written array should hold."""
        readable = [array.name for array in self._arrays if array.role != "out"]
        offered = {**axes, **inputs.sizes, **inputs.scalars, **dict.fromkeys(readable)}
        keywords = {
            name: _widened(inputs.operands[name]) if name in readable and name in inputs.operands else offered[name]
            for name in self._wanted(offered)
        }
        try:
            with np.errstate(all="ignore"):
                answer = self._function(**keywords)
        except (Exception, SystemExit) as problem:
            raise ReferenceFailedError(_describe(problem, self._test.file)) from None
        named = self._by_name(answer, keywords)
        written = {name: operand for name, operand in inputs.operands.items() if operand.declared.role != "in"}
        return {name: self._checked(named.get(name), operand) for name, operand in written.items()}

    def _wanted(self, offered: Mapping[str, object]) -> list[str]:
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except ValueError:
            raise error(self._test.at, f"{self._name} has no signature; wrap it in a Python function") from None
        for parameter in parameters:
            starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.name not in offered and parameter.default is parameter.empty and not starred:
                problem = f"{self._name} takes {quote(parameter.name)}, which is not an input of the call"
                raise error(self._test.at, f"{problem}; it can take {listing(offered)}")
        if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
            return list(offered)
        return [parameter.name for parameter in parameters if parameter.name in offered]

    def _by_name(self, answer: object, keywords: Mapping[str, object]) -> Mapping[str, object]:
        written = [array.name for array in self._arrays if array.role != "in"]
        if answer is None:
            return keywords  # It changed its `inout` arrays in place.
        if isinstance(answer, Mapping):
            return answer
        answers = answer if isinstance(answer, tuple) else (answer,)
        if len(answers) != len(written):
            raise ReferenceFailedError(
                f"{self._name} gave {len(answers)} value(s), but the kernel writes {listing(written) or 'nothing'}; "
                "return them as a tuple in that order, or as a dict"
            )
        return dict(zip(written, answers, strict=True))

    def _checked(self, answer: object, operand: CaseArray) -> NDArray[Any]:
        name = quote(operand.declared.name)
        if operand.record is not None:
            return self._checked_records(answer, name, operand.record, operand.shape[:-1])
        shape = unpacked(np.empty(operand.shape, np.uint8)).shape if operand.dtype == PAIRS else operand.shape
        try:
            values = np.asarray(answer)
        except (TypeError, ValueError, RuntimeError):
            values = np.asarray(None)
        if values.dtype.kind not in "biu" and not is_inexact(values.dtype.name):
            raise ReferenceFailedError(f"{self._name} returned no array of numbers for {name}")
        # A scalar stands for an array of one element, and `keepdims` is neither needed nor wrong.
        if [size for size in values.shape if size != 1] != [size for size in shape if size != 1]:
            raise ReferenceFailedError(
                f"{self._name} returned the shape {list(values.shape)} for {name}, which has {list(shape)}"
            )
        return values.reshape(shape)

    def _checked_records(self, answer: Any, name: str, record: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        wanted = {path: field.shape for path, field in fields_of(np.empty(shape, record))}
        found = dict(fields_of(answer)) if isinstance(answer, np.ndarray) else {}
        if any(path not in found or found[path].shape != wanted[path] for path in wanted):
            fields = listing(path[1:] for path in wanted)
            raise ReferenceFailedError(f"{self._name} must return {list(shape)} records for {name}, with {fields}")
        return np.asarray(answer)


def _widened(operand: CaseArray) -> NDArray[Any]:
    """Return a copy that the reference may change, precise enough that its own rounding does not count."""
    assert operand.values is not None
    if operand.record is not None:
        return as_records(operand.values.copy(), operand.record)
    if operand.dtype == PAIRS:
        return unpacked(operand.values).astype("float64")
    wide = {"complex": "complex128", "float": "float64"}.get(dtypes.TYPES[operand.dtype].kind, operand.dtype)
    return operand.values.astype(wide, order="C")


@functools.cache
def _import(file: Path) -> ModuleType:
    name = f"rtcbuild_reference_{len(sys.modules)}"
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, str(file)))
    assert spec is not None and spec.loader is not None
    sys.path.insert(0, str(file.parent))  # It can import its neighbours, as a script can.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(problem: BaseException, file: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(problem.__traceback__) if frame.filename == str(file)]
    if isinstance(problem, SyntaxError) and problem.filename == str(file):
        return f"{file.name}:{problem.lineno}: {problem.msg}"
    return f"{file.name}{f':{lines[-1]}' if lines else ''}: {type(problem).__name__}: {problem}"
